"""The polyhedral model of a region. `passes.scop` builds it, and every later stage reads it."""
