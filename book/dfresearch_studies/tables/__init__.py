"""The blended forest against boosting, on tables."""
