"""Buffers and arrays: NumPy, PyTorch, CuPy, JAX and DLPack."""
