"""The limits on the magnitudes of the model's integers, from the smallest to the largest.

The model's integers are unbounded, and kernels compute in 64 bits without checking for overflow.
Each limit leaves room for the sums and products that the next one is made of. The guard checks
those on parameters at run time, and the others are checked while compiling.
"""

SAFE_FACTOR = 1 << 16
"""Up to this factor, the limit on parameters is enough to keep a term from overflowing."""
NARROW_PARAMETER = 1 << 26
"""With sizes up to this, a kernel's counters fit in 32 bits."""
LARGEST_FACTOR = 1 << 32
"""A comparison or a division with a larger factor counts as data."""
LARGEST_PARAMETER = 1 << 44
"""The guard checks this of each size and offset."""
LARGEST_COUNTER = 1 << 50
"""The guard checks this of each loop's counter, which leaves room for isl's coefficients."""
LARGEST_CONSTANT = 1 << 52
"""A division, a minimum or a maximum with a larger constant counts as data."""
LARGEST_WORK = 1 << 56
"""A user's threshold for the number of operations is cut down to this."""
LARGEST_TERM = 1 << 60
"""No term of a subscript exceeds this, so as an offset it lies outside every array."""
LARGEST_NUMBER = 1 << 61
"""No number in a generated loop exceeds this, and no address does."""
GUARD_INFINITY = 1 << 62
"""In a guard, this stands for any larger number. It still survives one addition."""
