"""MD5, SHA-1, SHA-2 and their HMACs."""
