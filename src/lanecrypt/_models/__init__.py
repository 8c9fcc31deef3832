"""Models: their fingerprints, their encrypted files and checkpoints, and the loaders of other libraries."""
