"""Calls that functions make. A *parent* makes a call, which is its *child*.

- `lineage` knows each call's ancestors, and stops a loop.
- `waits` knows which parents wait for which children, and which of those can never finish.
- `deadlocks` finds a stuck child a container, or else fails it.
- `gate` then holds back new parents, which would take the room that has been freed.

`manager` ties them to the core. None of this affects a call that has no parent and no child.
"""
