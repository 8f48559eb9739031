"""From a function to its regions, and from a region to its polyhedral model."""
