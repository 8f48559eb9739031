"""These analyses describe a function's control flow, objects and calls. They edit nothing."""
