"""SHA-3 and its HMACs."""
