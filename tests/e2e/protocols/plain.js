// Waits until `meet` calls have begun in this container, and returns how many have.
const { setTimeout: sleep } = require("node:timers/promises");

let begun = 0;

async function main(params) {
  begun += 1;
  while (begun < params.meet) await sleep(10);
  return begun;
}

module.exports = { main, handler: main };
