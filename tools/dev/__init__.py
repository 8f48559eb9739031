"""Tools for work in a checkout: `python -m tools.dev --help`."""
