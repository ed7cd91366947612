"""Trees and forests, and forests in practice."""
