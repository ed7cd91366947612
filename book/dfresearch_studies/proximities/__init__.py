"""What a forest knows."""
