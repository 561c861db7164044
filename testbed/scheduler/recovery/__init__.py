"""Takes over from a scheduler that was killed, or crashed.

The new scheduler reads the state that the old one kept (`testbed.scheduler.state`), and then:

1. It waits a moment for the invokers that were joined. Each sends an inventory of its containers,
   and the replies that it has kept. Callers wait meanwhile, in the listening sockets' backlogs.
2. The core adopts, all at once, the containers that run a function as it is now deployed.
3. `calls` decides what has become of each async call, and `records` closes the history of the
   containers that have not survived.
4. The scheduler serves callers. An invoker that is late may still resume, until it is given up.

Start with `rejoining`.
"""
