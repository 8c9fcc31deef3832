"""The hashes and ciphers: a folder for each, with its kernels, its host side and its known answers."""
