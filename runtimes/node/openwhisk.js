// Runs an OpenWhisk action, whose result is an object or an array, and may report an error.
"use strict";

const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const { inspect } = require("node:util");
const vm = require("node:vm");
const handlers = require("./handlers.js");

async function load({ handler }) {
  const main = await handlers.load(handler, loadFile);
  return async (params, call) => {
    process.env.__OW_ACTIVATION_ID = call.id.replaceAll("-", "");
    process.env.__OW_DEADLINE = Date.now() + call.timeout_ms;
    const returned = main(params);
    let result;
    try {
      result = await returned;
    } catch (reason) {
      console.error(reason);
      return outcomeOfRejection(reason);
    }
    return outcomeOfResult(result === undefined ? {} : result);
  };
}

// An action need not export its function. So a script is run with one more line, which returns it.
function loadFile(file, [name]) {
  const lastLine = `return { ${name}: typeof ${name} === "undefined" ? undefined : ${name} };`;
  const source = `${fs.readFileSync(file, "utf8")}\n;${lastLine}`;
  if (file.endsWith(".mjs") || !isScript(source)) return handlers.importFile(file);
  const script = new Module(file);
  script.filename = file;
  script.paths = Module._nodeModulePaths(path.dirname(file));
  require.cache[file] = script;
  const declared = script._compile(source, file);
  script.loaded = true;
  return [script.exports, declared];
}

// Returns false for an ES module, and for a syntax error, which `import` then reports.
function isScript(source) {
  try {
    vm.compileFunction(source);
    return true;
  } catch {
    return false;
  }
}

function outcomeOfResult(result) {
  const json = JSON.stringify(result) ?? typeof result;
  if (!json.startsWith("{") && !json.startsWith("[")) {
    const kind = result === null ? "null" : typeof result;
    throw new TypeError(`an action returns an object or an array, not ${kind}`);
  }
  if (result.error === undefined) return { json };
  return { json, message: describe(result.error) };
}

function outcomeOfRejection(reason) {
  let error = reason || {};
  if (reason instanceof Error) {
    // Its other fields may hold cycles, as an HTTP client's do.
    const plainFields = Object.entries(reason).filter(([, value]) => typeof value !== "object");
    const { name, message, stack } = reason;
    error = { ...Object.fromEntries(plainFields), name, message, stack };
  }
  return { json: JSON.stringify({ error }), message: describe(reason) };
}

function outcomeOfError(error) {
  const message = describe(error);
  return { json: JSON.stringify({ error: message }), message };
}

function describe(error) {
  return typeof error === "string" || error instanceof Error ? `${error}` : inspect(error);
}

module.exports = { load, outcomeOfError };
