"""The front ends side by side, device arrays, and the cache. See docs/performance.md."""
