"""A local, Docker-backed serverless testbed.

The public Python API is `testbed.policy` and `testbed.locust.FunctionUser`. The rest is internal.
"""
