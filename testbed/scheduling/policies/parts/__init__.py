"""The pieces that policies are built from.

`scale.py`, `place.py` and `keep.py` hold the usual choice for the part of a `Policy` with that
name. `greedy_dual.py` and `histogram.py` are keep-alive parts that replace any policy's own.
`per_function.py` holds a policy's state for each function.
"""
