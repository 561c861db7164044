"""The code that runs inside Locust's process, which gevent has monkey-patched.

Never import these modules from another process: they import Locust, which would patch that
process too. The code here is concurrent through greenlets, which switch only when one blocks.

There are three entry points:

- `open_loop` is the locustfile that sends a schedule. Its `coordinator` runs on Locust's master,
  and its `shard_client` makes the requests.
- `closed_loop` runs a user's own locustfile, with `redirect` and `recorder` around its requests.
  `transport` shows those two each exchange, including any that follows a redirect.
- `inspect_locustfile` loads a user's locustfile before a run, and asks `ending` how it will end.

Under TLS, `verification` makes the HTTP clients check the scheduler's certificate, and `curve`
encrypts the link to the workers.

`testbed.loadgen` explains how this process talks to the run. A comment that begins with "Locust
internals" marks each place that relies on more than Locust's documented API. Check those places,
here and in `testbed.locust`, before allowing a newer Locust.

Start with `open_loop`.
"""
