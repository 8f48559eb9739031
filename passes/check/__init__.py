"""Checks a final plan by running it beside its source, without the code that made the plan.

It runs the copies, the host's loops and every thread of each kernel variant, for a few sets of
parameters that are chosen to reach each launch. It also finds races, barriers that a thread misses,
and accesses outside an array. It is a test, not a proof: a sample has at most 120,000 statement
instances, so a kernel that runs only at larger sizes is left out, as are free-form nests. A
regrouped reduction is compared with its regrouped model.
"""
