"""Reaches a Docker daemon, or Podman's service in its place, and finds out what it can do.

`selection` reads the user's choice of an `endpoint`, which makes sockets: directly, or through an
`ssh_tunnel`. Both the blocking `client` and a container's `attachment` use those. `traits` is the
one place that tells daemons apart, and `troubleshooting` explains a failure to reach one.
"""
