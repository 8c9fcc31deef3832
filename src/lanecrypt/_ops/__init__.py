"""The calls: check the arguments, choose a device and a kernel, launch."""
