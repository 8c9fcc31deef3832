"""PARSHA-256."""
