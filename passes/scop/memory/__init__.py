"""These modules turn a region's loads and stores into accesses of shaped arrays."""
