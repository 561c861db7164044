# A chain of four functions, called so rarely that its containers expire between calls. For --sim.
cluster: {invokers: 2, memory: 1Gi}
functions:
  - {name: upload, memory: 128Mi, init: 300ms, run: 200ms, calls: [{function: scan}]}
  - {name: scan, memory: 128Mi, init: 300ms, run: 200ms, calls: [{function: resize}]}
  - {name: resize, memory: 128Mi, init: 300ms, run: 200ms, calls: [{function: store}]}
  - {name: store, memory: 128Mi, init: 300ms, run: 200ms}
load:
  - {function: upload, pattern: bursts, size: 1, every: 15m, duration: 2h}
