"""Encrypted folders: their manifest, opening one file of them, and changing who may read them."""
