// Starts fresh runtimes inside a pooled container, one at a time: `launcher.js exclusive`.
// It relays each runtime's frames to the pool, as docs/contributing.md describes.
"use strict";

const { spawn } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");

// From the pool
const START = "N".charCodeAt(0);
const INPUT = "I".charCodeAt(0);
const SIGNAL = "S".charCodeAt(0);

// To the pool
const HELLO = "H".charCodeAt(0);
const OUTPUT = "O".charCodeAt(0);
const EXITED = "X".charCodeAt(0);

const LENGTH_OFFSET = 1;
const HEADER_BYTES = 5;
const NUMBER_BYTES = 8;
const SIGNAL_EXIT_OFFSET = 128;
const { SIGKILL } = os.constants.signals;
const EVERY_OTHER_PROCESS = -1;
const WRITABLE_FOLDERS = ["/tmp", "/dev/shm"];

let running = null; // its number, its input, and whether the pool has killed it

function send(kind, number, body = Buffer.alloc(0)) {
  const header = Buffer.alloc(HEADER_BYTES + NUMBER_BYTES);
  header[0] = kind;
  header.writeUInt32BE(NUMBER_BYTES + body.length, LENGTH_OFFSET);
  header.writeBigUInt64BE(number, HEADER_BYTES);
  process.stdout.write(Buffer.concat([header, body]));
}

function start(number) {
  const child = spawn(process.execPath, [path.join(__dirname, "runtime.js"), "/tmp/function"], {
    stdio: ["ignore", 2, 2, "pipe", "pipe"],
    env: { ...process.env, TESTBED_STARTED_BY: "launcher" },
    detached: true, // A function that signals its process group must not reach the launcher.
  });
  const [input, output] = child.stdio.slice(3);
  running = { number, input, wasKilledByPool: false };
  input.on("error", () => {}); // The runtime has exited, which is reported below.
  input.resume();
  output.on("data", (data) => send(OUTPUT, number, data));
  child.on("exit", () => signalAll(SIGKILL));
  child.on("close", (code, signal) => {
    cleanUp(code ?? SIGNAL_EXIT_OFFSET + os.constants.signals[signal]);
  });
}

function cleanUp(status) {
  // Docker tells whether memory ran out only once we have exited.
  if (status === SIGNAL_EXIT_OFFSET + SIGKILL && !running.wasKilledByPool) process.exit(status);
  // An error ends the launcher, so a container that cannot be wiped is not used again.
  for (const folder of WRITABLE_FOLDERS) {
    for (const name of fs.readdirSync(folder)) fs.rmSync(path.join(folder, name), { recursive: true });
  }
  send(EXITED, running.number, Buffer.of(status));
  running = null;
}

function signalAll(signal) {
  try {
    process.kill(EVERY_OTHER_PROCESS, signal);
  } catch (error) {
    if (error.code !== "ESRCH") throw error;
  }
}

function handleCommand(kind, number, body) {
  if (kind === START) {
    start(number);
  } else if (running?.number !== number) {
    // That runtime has exited, and the pool had not heard yet.
  } else if (kind === INPUT) {
    running.input.write(body);
  } else if (kind === SIGNAL) {
    running.wasKilledByPool ||= body[0] === SIGKILL;
    signalAll(body[0]);
  }
}

// The pool keeps its frames small, so joining the chunks is cheap.
let received = Buffer.alloc(0);
process.stdin.on("data", (data) => {
  received = Buffer.concat([received, data]);
  while (received.length >= HEADER_BYTES) {
    const end = HEADER_BYTES + received.readUInt32BE(LENGTH_OFFSET);
    if (received.length < end) return;
    const body = received.subarray(HEADER_BYTES + NUMBER_BYTES, end);
    handleCommand(received[0], received.readBigUInt64BE(HEADER_BYTES), body);
    received = received.subarray(end);
  }
});
process.stdin.on("end", () => process.exit(0)); // The pool is gone, and the container ends with us.
send(HELLO, 0n);
