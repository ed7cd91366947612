"""Steering a deep forest."""
