"""A local, Docker-backed serverless testbed.

The public Python API is `testbed.sdk`, `testbed.policy`, `testbed.plugins`,
`testbed.locust.FunctionUser` and the pytest fixture `testbed`.
The rest is internal.
"""
