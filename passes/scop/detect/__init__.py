"""These modules find candidate regions, and turn down the hopeless ones without isl."""
