"""Named tensors: their fingerprints and their encrypted files."""
