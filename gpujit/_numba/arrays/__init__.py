"""Lowers NumPy's array operations to plain loop nests, in place of Numba's own code for them.

Numba gives each temporary an allocation and each view a reference count, and no region can contain
those. Here a view is only an address with strides, and a temporary is fused into its one user or
else kept in scratch memory. Results and errors are Numba's.

`recognise.py` says which statements are such operations, `lifetimes.py` decides how each result is
held, and `lowering.py` emits them.
"""
