"""Makes Locust's HTTP clients verify the scheduler, whatever they were told to trust.

`FastHttpSession` verifies nothing by default, and would send the token to anyone.
"""

from ssl import SSLContext
from typing import Any

from requests.adapters import HTTPAdapter


def fast_client_options(context: SSLContext | None) -> dict[str, Any]:
    """Return the options of geventhttpclient, which `FastHttpUser` has as attributes."""
    if context is None:
        return {}
    # geventhttpclient would add the public authorities, if the factory took no `cafile`.
    return {"insecure": False, "ssl_context_factory": lambda cafile=None: context}


def verify_adapter_with(adapter: Any, context: SSLContext) -> None:
    """Make a transport adapter of `requests` trust only the context."""

    def pool_attributes(request: Any, *_: object, **__: object) -> Any:
        host, _options = HTTPAdapter.build_connection_pool_key_attributes(adapter, request, True)
        return host, {"ssl_context": context, "cert_reqs": "CERT_REQUIRED"}

    adapter.build_connection_pool_key_attributes = pool_attributes
    adapter.cert_verify = lambda *_, **__: None  # It would add the public authorities too.
