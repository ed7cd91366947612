"""The blended forest: unlike members, weighted by their errors on held-out rows."""
