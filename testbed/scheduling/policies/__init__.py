"""The built-in scheduling policies, one to a file.

A policy is a `Policy`: a few functions that tell the core where a request waits, how many
containers a function should have, where they go, and which idle container is evicted first.
Start with `cas.py`, which fits on a screen. `parts/` holds the pieces that policies share.

To add a policy, add `my_policy.py` with a function `my_policy()` that returns a `Policy`.
`--policy my-policy` then finds it, and the tests that cover every policy run it. Its keyword
arguments are its parameters, and `testbed policies` prints the first line of its docstring.
Export it from `testbed/policy.py` too, so that users can build on it. Since that module imports
yours, import names from where they are defined, as `cas.py` does. Every module or package here
must be a policy, so the helpers that policies share go in `parts/`.

A built-in policy imports only names that `testbed.policy` exports, and reads only what
docs/extending.md lists, so any of them can serve as a model. A test holds them to that.
"""
