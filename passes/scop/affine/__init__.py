"""These analyses express a region's integers and control flow as polynomials and sets."""
