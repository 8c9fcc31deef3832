"""How blocks and rows are laid on threads and lanes. Each mode and each padding is written here once."""
