"""These modules read input files, and what debug information says about the source."""
