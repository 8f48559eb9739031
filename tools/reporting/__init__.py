"""What `report-py` reads, and its two ways of showing it."""
