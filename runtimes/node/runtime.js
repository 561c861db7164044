// Runs one Node.js function inside a container: `runtime.js CODE_DIR`.
// It exchanges frames with its invoker over standard input and output; see docs/runtimes.md.
"use strict";

const fs = require("node:fs");
const net = require("node:net");
const path = require("node:path");
const { pathToFileURL } = require("node:url");

const [FILE, VARIABLE, LOAD, CALL] = Buffer.from("FVLC");
const [HELLO, READY, INIT_FAILED, RESULT, RAISED, TOO_LARGE, NO_MEMORY] = Buffer.from("HRIOETM");
const ENTRIES = ["main.js", "main.mjs", "main.cjs"];
const HEADER_BYTES = 5;
const MAX_RESULT_BYTES = 2 ** 20;
const MAX_MESSAGE_CHARS = 200_000; // the invoker cuts it further, once it has masked any secret

// Moves the protocol to private descriptors, so that whatever is printed is only a log line.
// Node.js has no dup2, but a file that is opened takes the lowest descriptor that is free.
const input = fs.openSync("/dev/fd/0", fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
const output = fs.openSync("/dev/fd/1", "w");
fs.closeSync(0);
fs.openSync("/dev/null", "r");
fs.closeSync(1);
fs.openSync("/dev/fd/2", "w");

function send(kind, payload = Buffer.alloc(0), runNs = 0n) {
  const header = Buffer.alloc(HEADER_BYTES + 8);
  header[0] = kind;
  header.writeUInt32BE(8 + payload.length, 1);
  header.writeBigUInt64BE(runNs, HEADER_BYTES);
  fs.writeFileSync(output, Buffer.concat([header, payload]));
}

// Read on the event loop, so that a function's timers and connections live on between calls.
async function* frames() {
  let [chunks, held, needed] = [[], 0, HEADER_BYTES];
  for await (const chunk of new net.Socket({ fd: input, writable: false })) {
    chunks.push(chunk);
    held += chunk.length;
    while (held >= needed) {
      const bytes = chunks.length === 1 ? chunks[0] : Buffer.concat(chunks);
      chunks = [bytes];
      needed = HEADER_BYTES + bytes.readUInt32BE(1);
      if (held >= needed) {
        yield [bytes[0], bytes.subarray(HEADER_BYTES, needed)];
        [chunks, held, needed] = [[bytes.subarray(needed)], held - needed, HEADER_BYTES];
      }
    }
  }
}

async function load() {
  const entry = ENTRIES.find((name) => fs.existsSync(name));
  const exported = await import(pathToFileURL(entry));
  const main = exported.main ?? exported.default?.main;
  if (typeof main !== "function") {
    throw new TypeError(`${entry} exports no function main; use \`exports.main =\` or \`export function main\``);
  }
  return main;
}

async function serve(main, params) {
  const began = process.hrtime.bigint();
  let [kind, payload] = [RESULT, null];
  try {
    payload = Buffer.from(JSON.stringify(await main(JSON.parse(params))) ?? "null");
    if (payload.length > MAX_RESULT_BYTES) {
      const size = payload.length.toLocaleString("en");
      [kind, payload] = [TOO_LARGE, Buffer.from(`the result has ${size} bytes, over 1 MiB`)];
    }
  } catch (error) {
    [kind, payload] = logAndDescribe(error, RAISED);
  }
  send(kind, payload, process.hrtime.bigint() - began);
}

function logAndDescribe(error, kind) {
  console.error(error);
  if (error instanceof RangeError && error.message.includes("allocation failed")) {
    return [NO_MEMORY, Buffer.alloc(0)];
  }
  const text = error instanceof Error ? String(error) : require("node:util").inspect(error);
  return [kind, Buffer.from(text.slice(0, MAX_MESSAGE_CHARS))];
}

function splitAtZero(payload) {
  const zero = payload.indexOf(0);
  return [payload.toString("utf8", 0, zero), payload.subarray(zero + 1)];
}

async function run(codeDir) {
  fs.mkdirSync(codeDir, { recursive: true });
  process.chdir(codeDir);
  send(HELLO);
  let main;
  for await (const [kind, payload] of frames()) {
    if (kind === CALL) {
      serve(main, payload.toString()); // not awaited, so that the end of input is still heard
    } else if (kind === FILE) {
      const [name, content] = splitAtZero(payload);
      fs.mkdirSync(path.dirname(name), { recursive: true });
      fs.writeFileSync(name, content);
    } else if (kind === VARIABLE) {
      const [name, value] = splitAtZero(payload);
      process.env[name] = value.toString();
    } else if (kind === LOAD) {
      load().then(
        (loaded) => {
          main = loaded;
          send(READY);
        },
        (error) => send(...logAndDescribe(error, INIT_FAILED)),
      );
    }
  }
  process.exit(0); // the invoker is gone; the function's timers must not keep us alive
}

run(process.argv[2]);
