# Hundreds of cold starts in 8 s on six hosts, for a live check whose verdict is steady.
# It makes 80 launches a second, since two cores can fall behind at much more.
cluster: {platform: hosts, cores: 16, invokers: 6, memory: 3Gi}
functions:
  - {name: f00, memory: 128Mi, init: 250ms, run: 75ms}
  - {name: f01, memory: 128Mi, init: 100ms, run: 200ms}
  - {name: f02, memory: 128Mi, init: 500ms, run: 100ms}
  - {name: f03, memory: 128Mi, init: 250ms, run: 300ms}
  - {name: f04, memory: 128Mi, init: 100ms, run: 75ms}
  - {name: f05, memory: 128Mi, init: 500ms, run: 200ms}
  - {name: f06, memory: 128Mi, init: 250ms, run: 100ms}
  - {name: f07, memory: 128Mi, init: 100ms, run: 300ms}
  - {name: f08, memory: 128Mi, init: 500ms, run: 75ms}
  - {name: f09, memory: 128Mi, init: 250ms, run: 200ms}
  - {name: f10, memory: 128Mi, init: 100ms, run: 100ms}
  - {name: f11, memory: 128Mi, init: 500ms, run: 300ms}
  - {name: f12, memory: 128Mi, init: 250ms, run: 75ms}
  - {name: f13, memory: 128Mi, init: 100ms, run: 200ms}
  - {name: f14, memory: 128Mi, init: 500ms, run: 100ms}
  - {name: f15, memory: 128Mi, init: 250ms, run: 300ms}
load:
  - {function: f00, pattern: bursts, size: 20, spread: 300ms, every: 4s, start: 0ms, duration: 8000ms}
  - {function: f01, pattern: bursts, size: 20, spread: 300ms, every: 4s, start: 250ms, duration: 7750ms}
  - {function: f02, pattern: bursts, size: 20, spread: 300ms, every: 4s, start: 500ms, duration: 7500ms}
  - {function: f03, pattern: bursts, size: 20, spread: 300ms, every: 4s, start: 750ms, duration: 7250ms}
  - {function: f04, pattern: bursts, size: 20, spread: 300ms, every: 4s, start: 1000ms, duration: 7000ms}
  - {function: f05, pattern: bursts, size: 20, spread: 300ms, every: 4s, start: 1250ms, duration: 6750ms}
  - {function: f06, pattern: bursts, size: 20, spread: 300ms, every: 4s, start: 1500ms, duration: 6500ms}
  - {function: f07, pattern: bursts, size: 20, spread: 300ms, every: 4s, start: 1750ms, duration: 6250ms}
  - {function: f08, pattern: bursts, size: 20, spread: 300ms, every: 4s, start: 2000ms, duration: 6000ms}
  - {function: f09, pattern: bursts, size: 20, spread: 300ms, every: 4s, start: 2250ms, duration: 5750ms}
  - {function: f10, pattern: bursts, size: 20, spread: 300ms, every: 4s, start: 2500ms, duration: 5500ms}
  - {function: f11, pattern: bursts, size: 20, spread: 300ms, every: 4s, start: 2750ms, duration: 5250ms}
  - {function: f12, pattern: bursts, size: 20, spread: 300ms, every: 4s, start: 3000ms, duration: 5000ms}
  - {function: f13, pattern: bursts, size: 20, spread: 300ms, every: 4s, start: 3250ms, duration: 4750ms}
  - {function: f14, pattern: bursts, size: 20, spread: 300ms, every: 4s, start: 3500ms, duration: 4500ms}
  - {function: f15, pattern: bursts, size: 20, spread: 300ms, every: 4s, start: 3750ms, duration: 4250ms}
expect:
  requests.failed: "== 0"
