"""The trade-off between idle memory and cold starts. docs/frontier.md is the manual.

`run` simulates each policy along the memory setting that `settings` finds for it, and `result`
holds the points. `curves` compares them at equal memory. `foresight` works out the reference
curve, from the calls that `calls` lists.
"""
