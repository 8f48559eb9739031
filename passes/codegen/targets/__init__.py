"""These modules compile a kernel for NVIDIA's GPUs, or as a twin for the emulator."""
