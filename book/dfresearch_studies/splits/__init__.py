"""Better splits."""
