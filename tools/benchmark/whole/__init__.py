"""Three whole programs whose data has to stay on the device, and the same in CuPy."""
