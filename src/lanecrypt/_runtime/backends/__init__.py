"""The CPU, CUDA and OpenCL."""
