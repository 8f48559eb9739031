"""These modules give Python the runtime's memory and streams, and other libraries' arrays."""
