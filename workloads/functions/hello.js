// The smallest Node.js function. `main` may be async.

exports.main = (params) => ({ greeting: `Hello ${params.name ?? "world"}` });
