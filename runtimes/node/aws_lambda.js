// Runs a Lambda handler, `handler(event, context, callback)`, as Lambda's Node.js runtime does.
"use strict";

const { inspect, types } = require("node:util");
const handlers = require("./handlers.js");

const MISSING_MODULE_CODES = ["MODULE_NOT_FOUND", "ERR_MODULE_NOT_FOUND"];
const MAX_TEXT_CHARS = 200_000; // The invoker cuts a message further, after masking secrets.

// Tells calls when the event loop has nothing left to do. While one waits for that, the invoker's
// input must not count as something to do.
class EmptyLoopWatch {
  #input;
  #listeners = new Set();

  constructor(input) {
    this.#input = input;
    process.on("beforeExit", () => this.#listeners.forEach((listener) => listener()));
  }

  add(listener) {
    this.#listeners.add(listener);
    this.#input.unref();
  }

  remove(listener) {
    this.#listeners.delete(listener);
    if (this.#listeners.size === 0) this.#input.ref();
  }
}

async function load(settings, input) {
  process.env.LAMBDA_TASK_ROOT ??= process.cwd();
  process.env.AWS_EXECUTION_ENV ??= `AWS_Lambda_nodejs${parseInt(process.versions.node)}.x`;
  const handler = await handlers.load(settings.handler).catch((error) => {
    throw asLoadError(error);
  });
  const emptyLoop = new EmptyLoopWatch(input);
  const isAlone = settings.concurrency === 1;
  return async (event, call) => {
    process.env._X_AMZN_TRACE_ID = call.trace_id;
    const result = await runHandler(handler, event, contextOf(call), emptyLoop, isAlone);
    try {
      return { json: JSON.stringify(result) ?? "null" };
    } catch (error) {
      throw runtimeError("MarshalError", `Unable to stringify response body: ${error}`, error);
    }
  };
}

// A handler ends its call by its promise, its callback or its context, whichever comes first. One
// that returns no promise also ends it by leaving the event loop empty.
function runHandler(handler, event, context, emptyLoop, isAlone) {
  let onEmptyLoop;
  const outcome = new Promise((resolve, reject) => {
    let hasCalledBack = false;
    let heldResult = null;
    onEmptyLoop = () => resolve(heldResult);

    function end(error, result, waitsForEmptyLoop = false) {
      if (hasCalledBack) return;
      hasCalledBack = true;
      if (error !== undefined && error !== null) {
        reject(error);
      } else if (waitsForEmptyLoop) {
        heldResult = result;
        emptyLoop.add(onEmptyLoop);
      } else {
        resolve(result);
      }
    }

    context.done = (error, result) => end(error, result);
    context.succeed = (result) => end(null, result);
    context.fail = (error) => end(error ?? "handled");
    // With other calls running, the loop may never be empty.
    const callback = (error, result) =>
      end(error, result, isAlone && context.callbackWaitsForEmptyEventLoop);

    const returned = handler(event, context, callback);
    if (typeof returned?.then === "function") {
      returned.then(context.succeed, context.fail);
    } else {
      emptyLoop.add(onEmptyLoop);
    }
  });
  return outcome.finally(() => emptyLoop.remove(onEmptyLoop));
}

function contextOf(call) {
  const deadlineMs = Date.now() + call.timeout_ms;
  return {
    callbackWaitsForEmptyEventLoop: true,
    awsRequestId: call.id,
    invokedFunctionArn: call.arn,
    functionName: process.env.AWS_LAMBDA_FUNCTION_NAME,
    functionVersion: process.env.AWS_LAMBDA_FUNCTION_VERSION,
    memoryLimitInMB: process.env.AWS_LAMBDA_FUNCTION_MEMORY_SIZE,
    logGroupName: process.env.AWS_LAMBDA_LOG_GROUP_NAME,
    logStreamName: process.env.AWS_LAMBDA_LOG_STREAM_NAME,
    clientContext: call.client_context ? JSON.parse(call.client_context) : undefined,
    identity: undefined,
    getRemainingTimeInMillis: () => Math.max(0, deadlineMs - Date.now()),
  };
}

function asLoadError(error) {
  if (error instanceof handlers.HandlerNotFound) {
    return runtimeError("HandlerNotFound", error.message, error);
  }
  if (error instanceof SyntaxError) return runtimeError("UserCodeSyntaxError", `${error}`, error);
  if (MISSING_MODULE_CODES.includes(error?.code)) {
    return runtimeError("ImportModuleError", `${error}`, error);
  }
  return error;
}

// Returns an error that Lambda names itself, such as Runtime.HandlerNotFound.
function runtimeError(name, message, cause) {
  return Object.assign(new Error(message, { cause }), { name: `Runtime.${name}` });
}

function outcomeOfError(error) {
  const isError = error instanceof Error || types.isNativeError(error);
  const errorType = isError ? textOf(error.name) : typeof error;
  const errorMessage = textOf(isError ? error.message : error);
  const trace = isError ? textOf(error.stack).split("\n") : [];
  // The stack is `trace` in Lambda's Node.js runtime, and `stackTrace` in its others.
  const json = JSON.stringify({ errorType, errorMessage, trace, stackTrace: trace });
  return { json, message: `${errorType}: ${errorMessage}` };
}

function textOf(value) {
  return (typeof value === "string" ? value : inspect(value)).slice(0, MAX_TEXT_CHARS);
}

module.exports = { load, outcomeOfError };
