"""The scheduler's process: HTTP for callers, and one TCP link to each invoker.

Every decision is made by the core (`testbed.scheduling.core`), which does no I/O. This package
turns what happens into the core's events, and carries out the commands that the core returns.
Start reading at `service.Scheduler`. `server` wires the parts together.

A cold start takes this path:

1. `routes` receives POST /v1/functions/NAME/invoke and awaits `Scheduler.invoke`, which gives
   the core a `RequestArrived` event.
2. The core queues the request. No container is free, so the policy picks an invoker, and the core
   returns a `Create` command.
3. `registry` sends that invoker the function's code (`Install`), unless it has the code already,
   and then the `Create`. `builds` asked for the image earlier, when the function was deployed.
4. The invoker starts the container and loads the code, as `testbed.invoker` describes. It reports
   `ContainerStarted` and then `ContainerReady`, which `links` passes to the core.
5. The core returns `Run`, which goes to the invoker as an `Invoke` with the call's parameters.
6. The invoker's `Reply` reaches the core as `RequestFinished`. The core returns `Answer`, which
   wakes `Scheduler.invoke`, and `responses` turns the outcome into HTTP.

A warm call goes from step 1 straight to step 5. For a plain call, `fast_path` takes the place of
`routes`, and calls `Scheduler.submit` directly.

The process may be killed at any moment. `state` keeps on disk what the next one needs, and
`recovery` takes over from there.
"""
