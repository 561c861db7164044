# One of three invokers is killed and another frozen; then every container dies on a slow engine.
cluster: {invokers: 3, memory: 512Mi}
functions:
  - {name: resize, memory: 128Mi, init: 250ms, run: 200ms}
load:
  - {function: resize, pattern: poisson, rate: 25, duration: 30s}
faults:
  - {at: 4s, action: kill, invoker: invoker-0}
  - {at: 9s, action: freeze, invoker: invoker-1}
  - {at: 13s, action: restore, invoker: invoker-1}
  - {at: 17s, action: slow-engine, by: 1s, for: 3s}
  - {at: 18s, action: kill-containers, function: resize}
expect:
  requests.failed: "<= 20"
  recovery_s: "<= 10"
