// Runs one Node.js function inside a container: `runtime.js CODE_DIR`.
// It exchanges frames (a kind, a length, a payload) with its invoker over standard input and
// output, as docs/contributing.md describes. Every cold start pays for reading this file, so what
// only some functions need is in other modules.
"use strict";

const fs = require("node:fs");
const net = require("node:net");
const path = require("node:path");
const { pathToFileURL } = require("node:url");

// From the invoker
const FOLDER = "D".charCodeAt(0);
const LINK = "S".charCodeAt(0);
const VARIABLE = "V".charCodeAt(0);
const LOAD = "L".charCodeAt(0);
const CALL = "C".charCodeAt(0);

// To the invoker
const HELLO = "H".charCodeAt(0);
const READY = "R".charCodeAt(0);
const INIT_FAILED = "I".charCodeAt(0);
const RESULT = "O".charCodeAt(0);
const RAISED = "E".charCodeAt(0);
const FAILED = "F".charCodeAt(0);
const TOO_LARGE = "T".charCodeAt(0);
const NO_MEMORY = "M".charCodeAt(0);
const CRASHED = "X".charCodeAt(0);

// Both ways
const TUNNEL = "B".charCodeAt(0);

const ENTRIES = ["main.js", "main.mjs", "main.cjs"];
const PROTOCOL_MODULES = { lambda: "./aws_lambda.js", openwhisk: "./openwhisk.js" };
const LENGTH_OFFSET = 1;
const HEADER_BYTES = 5;
const MODE_BYTES = 2;
const CALL_NUMBER_BYTES = 8;
const RUN_TIME_BYTES = 8;
const SIZE_BYTES = 8;
const RESULT_LIMIT_OFFSET = 8;
const CONTEXT_LENGTH_OFFSET = 12;
const CALL_HEADER_BYTES = 16;
const MAX_MESSAGE_CHARS = 200_000; // The invoker cuts a message further, after masking secrets.

// Node.js and its libraries read these variables only as they start.
const STARTUP_VARIABLES = /^(NODE_(?!ENV$)|UV_|LD_|OPENSSL_|SSL_CERT_|LANG|LC_|MALLOC_|GLIBC_)/;
const INHERITED_PIPES = [3, 4];
const SIGNAL_EXIT_OFFSET = 128;

const startedBy = process.env.TESTBED_STARTED_BY; // "launcher", "restart", or unset for the engine
const settingsBeforeRestart = process.env.TESTBED_SETTINGS;
delete process.env.TESTBED_STARTED_BY;
delete process.env.TESTBED_SETTINGS;
const [input, output] = startedBy ? INHERITED_PIPES : takeStandardStreams();

// The frames move to private descriptors. The function is left with an empty input, and whatever it
// prints goes to the log. Node.js has no dup2, but a newly opened file takes the lowest free number.
function takeStandardStreams() {
  const pipes = [
    fs.openSync("/dev/fd/0", fs.constants.O_RDONLY | fs.constants.O_NONBLOCK),
    fs.openSync("/dev/fd/1", "w"),
  ];
  fs.closeSync(0);
  fs.openSync("/dev/null", "r");
  fs.closeSync(1);
  fs.openSync("/dev/fd/2", "w");
  return pipes;
}

function send(kind, body = Buffer.alloc(0), callNumber = 0n, runNs = 0n) {
  const header = Buffer.alloc(HEADER_BYTES + CALL_NUMBER_BYTES + RUN_TIME_BYTES);
  header[0] = kind;
  header.writeUInt32BE(CALL_NUMBER_BYTES + RUN_TIME_BYTES + body.length, LENGTH_OFFSET);
  header.writeBigUInt64BE(callNumber, HEADER_BYTES);
  header.writeBigUInt64BE(runNs, HEADER_BYTES + CALL_NUMBER_BYTES);
  fs.writeFileSync(output, Buffer.concat([header, body]));
}

// This reads on the event loop, so that a function's timers and connections live on between calls.
async function* receiveFrames(socket) {
  let chunks = [];
  let heldBytes = 0;
  let neededBytes = HEADER_BYTES; // first for a header, then for the whole frame
  for await (const chunk of socket) {
    chunks.push(chunk);
    heldBytes += chunk.length;
    while (heldBytes >= neededBytes) {
      const bytes = chunks.length === 1 ? chunks[0] : Buffer.concat(chunks);
      chunks = [bytes];
      neededBytes = HEADER_BYTES + bytes.readUInt32BE(LENGTH_OFFSET);
      if (heldBytes >= neededBytes) {
        yield { kind: bytes[0], payload: bytes.subarray(HEADER_BYTES, neededBytes) };
        chunks = [bytes.subarray(neededBytes)];
        heldBytes -= neededBytes;
        neededBytes = HEADER_BYTES;
      }
    }
  }
}

// How a function of one argument is loaded and called. Each of PROTOCOL_MODULES has these members.
const ownProtocol = {
  // Resolves to a function of an event and a context, which resolves to the call's outcome. An
  // outcome has the result as `json`, and a `message` if the call has failed.
  async load({ handler }) {
    const main = handler ? await require("./handlers.js").load(handler) : await loadMain();
    return async (params) => {
      try {
        return { json: JSON.stringify(await main(params)) ?? "null" };
      } catch (error) {
        if (main.length <= 1 || !(error instanceof TypeError)) throw error;
        console.error(error);
        const hint = `${handler || "main"} is called with one argument, and returns its result.`;
        return { message: `${describe(error)}\n${hint}` };
      }
    };
  },
  outcomeOfError: (error) => ({ message: describe(error) }),
};

async function loadMain() {
  const entry = ENTRIES.find((name) => fs.existsSync(name));
  process.argv = [process.argv[0], path.resolve(entry)]; // `cluster.fork` runs this again.
  const exported = await import(pathToFileURL(entry));
  const main = exported.main ?? exported.default?.main;
  if (typeof main !== "function") {
    const advice = "use `exports.main =` or `export function main`";
    throw new TypeError(`${entry} exports no function main; ${advice}`);
  }
  return main;
}

async function serveCall(protocol, invoke, payload) {
  const startedNs = process.hrtime.bigint();
  const contextEnd = CALL_HEADER_BYTES + payload.readUInt32BE(CONTEXT_LENGTH_OFFSET);
  const context = payload.toString("utf8", CALL_HEADER_BYTES, contextEnd);
  let outcome;
  try {
    const event = JSON.parse(payload.toString("utf8", contextEnd));
    outcome = await invoke(event, context && JSON.parse(context));
  } catch (error) {
    logError(error);
    outcome = protocol.outcomeOfError(error);
  }
  const [kind, body] = encodeOutcome(outcome, payload.readUInt32BE(RESULT_LIMIT_OFFSET));
  send(kind, body, payload.readBigUInt64BE(), process.hrtime.bigint() - startedNs);
}

// Returns the kind and the body of a frame.
function encodeOutcome({ json, message }, maxResultBytes) {
  if (json === undefined) return [RAISED, encodeMessage(message)];
  const result = Buffer.from(json);
  if (result.length > maxResultBytes) {
    const size = Buffer.alloc(SIZE_BYTES);
    size.writeBigUInt64BE(BigInt(result.length));
    return [TOO_LARGE, size];
  }
  if (message === undefined) return [RESULT, result];
  return [FAILED, Buffer.concat([result, Buffer.of(0), encodeMessage(message)])];
}

function encodeMessage(message) {
  return Buffer.from(message.slice(0, MAX_MESSAGE_CHARS));
}

// Prints the error's stack. If memory has run out, it tells the invoker, which ends the container.
function logError(error) {
  console.error(error);
  if (error instanceof RangeError && error.message.includes("allocation failed")) send(NO_MEMORY);
}

function describe(error) {
  if (!(error instanceof Error)) return require("node:util").inspect(error);
  // An error of `fetch` says nothing but "fetch failed" without its cause.
  const cause = error.cause instanceof Error ? ` (${error.cause.message || error.cause.code})` : "";
  // The error of a child process that was killed says only "Command failed".
  const signal = typeof error.signal === "string" ? ` (killed by ${error.signal})` : "";
  return `${error}${cause}${signal}`;
}

// Node.js ends a process whose error nothing catches. The caller then hears why.
function reportCrash(error) {
  if (process.listenerCount("uncaughtException") > 0) return;
  const reason = "a timer, a callback or a promise that nothing awaits raised";
  console.error(error); // The container may be removed before Node.js has printed the stack.
  send(CRASHED, encodeMessage(`${reason} ${describe(error)}`));
}

// Carries the connections that the function opens to its TESTBED_URL, as frames. None of them
// counts as work for the event loop, since a Lambda handler may wait for that to be empty.
const tunnel = {
  sockets: new Map(), // by number
  count: 0n,

  async listen(urlVariables) {
    const server = net.createServer({ noDelay: true }, (socket) => this.add(socket)).unref();
    await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
    for (const name of urlVariables) process.env[name] = `http://127.0.0.1:${server.address().port}`;
  },

  add(socket) {
    const number = ++this.count;
    this.sockets.set(number, socket.unref());
    socket.on("data", (data) => send(TUNNEL, data, number));
    socket.on("error", () => {}); // The socket closes next.
    socket.on("close", () => {
      this.sockets.delete(number);
      send(TUNNEL, Buffer.alloc(0), number);
    });
  },

  deliver(payload) {
    const socket = this.sockets.get(payload.readBigUInt64BE());
    const data = payload.subarray(CALL_NUMBER_BYTES);
    if (data.length > 0) {
      socket?.write(data);
    } else {
      socket?.end();
    }
  },
};

function splitAtZero(payload) {
  const zero = payload.indexOf(0);
  return [payload.toString("utf8", 0, zero), payload.subarray(zero + 1)];
}

function writePath(kind, name, content) {
  fs.mkdirSync(path.dirname(name), { recursive: true });
  if (kind === FOLDER) {
    fs.mkdirSync(name);
  } else if (kind === LINK) {
    fs.symlinkSync(content, name);
  } else {
    fs.writeFileSync(name, content.subarray(MODE_BYTES));
    fs.chmodSync(name, content.readUInt16BE());
  }
}

// Returns whether the interpreter must restart for the variable to have its effect.
function setVariable(name, value) {
  const baseOptions = name === "NODE_OPTIONS" && process.env.TESTBED_BASE_NODE_OPTIONS;
  const wanted = baseOptions ? `${baseOptions} ${value}` : value;
  const hasChanged = process.env[name] !== wanted;
  process.env[name] = wanted;
  return hasChanged && STARTUP_VARIABLES.test(name);
}

// Hands the pipes to a new interpreter, and waits for it, because Node.js 20 has no exec.
function restart(codeDir, settings) {
  const env = { ...process.env, TESTBED_STARTED_BY: "restart", TESTBED_SETTINGS: settings };
  const { status, signal } = require("node:child_process").spawnSync(
    process.execPath,
    [__filename, codeDir],
    { stdio: [0, 1, 2, input, output], env },
  );
  process.exit(status ?? SIGNAL_EXIT_OFFSET + require("node:os").constants.signals[signal]);
}

async function run(codeDir) {
  let protocol;
  let invoke;
  let needsRestart = false;

  async function load(settings) {
    process.on("uncaughtExceptionMonitor", reportCrash);
    const protocolModule = PROTOCOL_MODULES[settings.protocol];
    protocol = protocolModule ? require(protocolModule) : ownProtocol;
    try {
      if (process.env.TESTBED_DEBUG_ADDRESS) require("./debugger.js").listen();
      await tunnel.listen(settings.url_variables);
      invoke = await protocol.load(settings, socket);
      send(READY);
    } catch (error) {
      logError(error);
      send(INIT_FAILED, encodeMessage(protocol.outcomeOfError(error).message));
    }
  }

  const socket = new net.Socket({ fd: input, writable: false });
  if (startedBy === "restart") {
    load(JSON.parse(settingsBeforeRestart));
  } else {
    fs.mkdirSync(codeDir, { recursive: true });
    process.chdir(codeDir);
    send(HELLO);
  }
  // Neither a call nor the load is awaited, so that the end of the input is still noticed.
  for await (const { kind, payload } of receiveFrames(socket)) {
    if (kind === CALL) {
      serveCall(protocol, invoke, payload);
    } else if (kind === TUNNEL) {
      tunnel.deliver(payload);
    } else if (kind === VARIABLE) {
      const [name, value] = splitAtZero(payload);
      needsRestart = setVariable(name, value.toString()) || needsRestart;
    } else if (kind === LOAD) {
      if (needsRestart) restart(codeDir, payload.toString());
      load(JSON.parse(payload));
    } else {
      writePath(kind, ...splitAtZero(payload)); // a file, a folder or a link
    }
  }
  process.exit(0); // The invoker is gone, and the function's timers must not keep us alive.
}

run(process.argv[2]);
