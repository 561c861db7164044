"""The environment variables that point other tools at a testbed."""

from testbed.api.client import Client
from testbed.api.tls.bundles import bundle_variables
from testbed.functions.aws import DEFAULT_REGION


def variables_for_tools(client: Client) -> dict[str, str]:
    anchor = client.endpoint.anchor
    return {
        **client.endpoint.variables(),
        "TESTBED_GATEWAY_URL": client.status().gateway_url,
        "AWS_ENDPOINT_URL_LAMBDA": client.url,
        "AWS_ACCESS_KEY_ID": client.token,
        "AWS_SECRET_ACCESS_KEY": "unused",  # Signatures are not checked.
        "AWS_DEFAULT_REGION": DEFAULT_REGION,
        "WHISK_APIHOST": client.url,
        "WHISK_AUTH": f"testbed:{client.token}",
        **(bundle_variables(anchor) if anchor else {}),
    }
