"""Keeps arrays on the device between regions, until the host may look at them."""
