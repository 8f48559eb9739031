"""These modules emit a region's host code, and splice it into its function."""
