# Four functions take turns to burst, with memory for three. 15 s, for a live check in CI.
cluster: {invokers: 2, memory: 384Mi}
functions:
  - {name: f0, memory: 128Mi, init: 500ms, run: 50ms}
  - {name: f1, memory: 128Mi, init: 250ms, run: 20ms}
  - {name: f2, memory: 128Mi, init: 500ms, run: 100ms}
  - {name: f3, memory: 128Mi, init: 250ms, run: 50ms}
load:
  - {function: f0, pattern: bursts, size: 10, spread: 500ms, every: 8s, start: 0s, duration: 15s}
  - {function: f1, pattern: bursts, size: 10, spread: 500ms, every: 8s, start: 2s, duration: 13s}
  - {function: f2, pattern: bursts, size: 10, spread: 500ms, every: 8s, start: 4s, duration: 11s}
  - {function: f3, pattern: bursts, size: 10, spread: 500ms, every: 8s, start: 6s, duration: 9s}
expect:
  requests.failed: "== 0"
