"""How a scheduler proves who it is, and how its clients and invokers check that.

A scheduler has an `identity`: a chain of certificates, and a key. The last certificate of the chain
is its *anchor*. A `join_token` holds the anchor's fingerprint. A client first fetches the anchor,
over a connection that it does not trust and that carries no secret. If the fingerprint matches,
the anchor becomes the only authority that the client trusts, and every later connection is
ordinary, verified TLS. `kubeadm join` and `docker swarm join` find their authority in the same way.

Start with `trust`, which is the client's side. Only `identity` and `self_signed` import
`cryptography`, and only a scheduler imports them.
"""
