"""Seeded random loop programs, each run plain and offloaded. docs/fuzzing.md describes them."""
