"""A long floating-point sum in parallel, with the bits of the sequential loop.

While a running sum keeps its sign and exponent, an addition moves it by a whole number of ulps.
That number depends on the sum only through its last bit, because ties round to even. So a run of
additions that is tried from two neighbouring values tells what it does to all values near them.

`summaries.py` records that, and composes the records of consecutive runs. `tiles.py` has a block
make them for 2,048 terms, starting from an ordinary parallel prefix sum as the guess. `kernel.py`
applies them to the true value, and adds term by term wherever one does not apply. A guess can
only cost time: no result depends on it.
"""
