"""From a schedule to an offload plan: kernels as loop trees, transfers and the guard."""
