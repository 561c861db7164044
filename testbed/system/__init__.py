"""What the testbed's processes need from the operating system: folders, children and signals.

A testbed keeps its state in one folder, described in `home`; start there. `child_process` is the
parent's side of starting a scheduler or an invoker, and `daemon` is the child's side.
`scratch` hands out temporary folders, `limits` deals with the kernel's limits, `command_lines`
finds processes, and `worker_process` runs work that would otherwise hold the GIL.
"""
