"""These passes bring functions into the form that the loop analysis reads."""
