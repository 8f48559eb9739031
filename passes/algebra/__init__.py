"""Integer polynomials and conditions, and their bridge to isl."""
