"""These modules turn a region's instructions into statements and expressions."""
