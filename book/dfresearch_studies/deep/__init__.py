"""Deep forests, and the two talks together."""
