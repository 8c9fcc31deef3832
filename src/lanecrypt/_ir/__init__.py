"""Traced words, and printers for CUDA C, OpenCL C and LLVM IR. It records; the compilers optimise."""
