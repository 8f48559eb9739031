"""These modules emit what a kernel's code has in common on every target."""
