"""The front ends side by side, device arrays, and the cache. docs/frontends.md has the method."""
