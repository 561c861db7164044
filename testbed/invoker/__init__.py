"""The invoker's process, which carries out the scheduler's commands on one engine.

An invoker decides nothing. `membership` keeps it connected to the scheduler, and `link` hands each
command to `containers`. There, a `ContainerProxy` drives a sandbox from one of the `engines`.
Inside the sandbox runs a language's runtime (see runtimes/). The proxy has the container's
lifecycle, and leaves the protocol to a `session`, such as the one in `runtime_protocol`. Start at
`link.SchedulerLink`. `ledger` and `reports` keep what a restarted scheduler will need.

A cold start, whose beginning and end `testbed.scheduler` describes, takes this path:

1. `Install` delivers the function's code, and `Create` makes a `ContainerProxy`.
2. The proxy gets the image from `image_cache`, and has the engine start a sandbox from it.
3. The runtime starts and sends HELLO. The proxy reports `ContainerStarted`, which ends the launch.
4. The proxy writes the function's files and variables to the runtime, which imports the code and
   sends READY. The proxy reports `ContainerReady`, which ends the init.
5. `Invoke` arrives. The proxy writes CALL, the runtime runs the function and sends RESULT, and the
   proxy sends the scheduler a `Reply`.

A warm call is step 5 alone. A stem cell is a prewarmed container with no function: it waits after
step 3, and a later `Create` that names it continues from step 4.

On a platform other than `local`, an `emulated_container` stands between the link and each proxy. It
holds back the proxy's reports until the platform's model says that they are due.
"""
