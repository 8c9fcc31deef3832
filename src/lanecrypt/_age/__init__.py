"""The keys and the header of age v1 (https://c2sp.org/age). Its chunks are sealed in `_messages`."""
