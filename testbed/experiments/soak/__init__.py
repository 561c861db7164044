"""`testbed soak`: sends calls through random faults, and checks that nothing is lost or leaked.

A soak is four rounds on one testbed. Each round is an ordinary workload, with async calls sent
beside it. The functions report every execution to a counter outside the testbed. After each round
the testbed is emptied and inspected. At the end, that evidence is judged against a list of
promises.

A restart would hide the scheduler's leaks, so only the last round kills it.

Start with run.py.
"""
