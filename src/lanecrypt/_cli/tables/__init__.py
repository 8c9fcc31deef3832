"""`lanecrypt table`."""
