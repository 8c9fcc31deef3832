"""Files as any command needs them: paths and URLs, atomic output, key files, digest lists and strict JSON."""
