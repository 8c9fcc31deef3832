"""BLAKE3."""
