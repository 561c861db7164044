"""The scheduler's state machine. It does no I/O and reads no clock.

A shell, either the live scheduler or the simulator, passes each event and the time to
`state_machine.Core.handle`, and carries out the commands that come back. Handling has two steps:

1. The event's handler updates the `model`, through the managers in `requests`, `containers` and
   `stem_cells`. They note in `effects` which queues, invokers and engines have changed.
2. The `planner` looks at what changed. It asks the `policy` how many containers each queue needs
   and where they go, and acts on the answers until nothing more can be done.

A warm call is served in the first step: the request is routed to a queue that has an idle
container, and the core returns `Run`. The planner then at most rescales that queue, and `warm_path`
is a fast path for this case. A cold start takes four events:

1. `RequestArrived`. `RequestManager.admit` finds no idle container, so the request waits in its
   queue. The planner asks the policy's `scale` and `place`, and `ContainerManager.queue_launch`
   reserves memory for a new container, which is `queued`. Once any containers that it evicts are
   gone and its engine has a free slot, it is `starting`, and the core returns `Create`.
2. `ContainerStarted`. The engine's slot is freed, and the container is `initialising`.
3. `ContainerReady`. The container takes the request: at once, or through the planner if the policy
   `shrinks`, as `adaptive` does. It is then `busy`, and the core returns `Run`.
4. `RequestFinished`. The core returns `Answer`, and the container is `idle`.

If the function has a `concurrency`, a `busy` container may take more requests, and is `idle` only
once the last has finished. `routing` and `policy_runner` adapt a policy that knows nothing of that.

Read `model` first, then `state_machine` and `planner`. `placement` is the interface to
Kubernetes' rules, `minimums` keeps `min_containers` ready, and `chains` looks after the calls that
functions make. `policy_actions` carries out what a policy asks for on an arrival or a tick, such
as a prewarm. `adoption` takes over containers after a restart. `invariants` lists what is true
after every event.
"""
