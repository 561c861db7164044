// The deeds that test_runtimes.py asks of every language.
const fs = require("node:fs");

if (process.env.REFUSE_TO_LOAD) throw new Error("not today");
const atLoad = process.env.SETTING;
let calls = 0;

const deeds = {
  echo: (value) => value,
  count: () => calls,
  raise: (message) => Promise.reject(new Error(message)),
  print: (text) => {
    fs.writeSync(1, `${text.slice(0, 100)}\n`); // a full pipe would refuse more
    console.log("%s", text);
    console.error("%s", text);
  },
  exit: (status) => process.exit(status),
  sleep: (seconds) => new Promise((wake) => setTimeout(wake, seconds * 1000)),
  allocate: (size) => {
    const held = Array.from({ length: size / 2 ** 20 }, () => new Array(2 ** 17).fill(0.5));
    return held.length * 2 ** 20;
  },
  repeat: (times) => "x".repeat(times),
  "read file": (path) => fs.readFileSync(path, "utf8"),
  "read input": () => fs.readFileSync(0, "utf8"),
  setting: () => atLoad,
  unencodable: () => 1n,
};

exports.main = (params) => {
  calls += 1;
  return deeds[params.do](params.with);
};
