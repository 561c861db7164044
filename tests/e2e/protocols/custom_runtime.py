"""Serves `plain.main` through Lambda's Runtime API."""

import json
import os
from urllib.request import urlopen

from plain import main

API = f"http://{os.environ['AWS_LAMBDA_RUNTIME_API']}/2018-06-01/runtime/invocation"

while True:
    with urlopen(f"{API}/next") as call:
        request_id = call.headers["Lambda-Runtime-Aws-Request-Id"]
        params = json.load(call)
    urlopen(f"{API}/{request_id}/response", json.dumps(main(params)).encode()).close()
