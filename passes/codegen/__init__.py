"""These modules turn an offload plan into PTX and host IR, and decide nothing."""
