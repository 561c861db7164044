"""The TCP link between the scheduler and each invoker.

The invoker connects and sends `Hello`. After that, commands flow to the invoker, and reports and
heartbeats flow back. Each message is one frame of MessagePack.

An invoker's containers belong to an *epoch*, which can outlast a link. Its next `Hello` then asks
to resume. A scheduler that has just restarted answers `SendInventory`, gets the kept replies and
the `Inventory`, and says `Adopted`. Any other scheduler has given up on those containers, and
answers `EndEpoch`.

Start with `messages`, which lists what can be sent. `channel` is the base class of both ends,
`frames` cuts the byte stream, and `liveness` holds the timeouts.
"""
