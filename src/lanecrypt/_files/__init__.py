"""Files as any command needs them: atomic output, key files, digest lists and strict JSON."""
