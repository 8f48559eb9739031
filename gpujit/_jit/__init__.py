"""These modules compile a module into this process, and call its functions."""
