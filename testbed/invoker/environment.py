"""The variables that a function starts with: its platform's, and then its own."""

import json
import time

from testbed.functions.aws import DEFAULT_REGION, LATEST
from testbed.functions.package import Package
from testbed.functions.protocols import OPENWHISK_ACTION, CallProtocol
from testbed.functions.synthetic import synthetic_times
from testbed.invoker.heap import with_heap_variables
from testbed.util.constants import LOOPBACK, MIB

AWS_IDENTITY_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_SHARED_CREDENTIALS_FILE")
DUMMY_AWS_KEYS = {"AWS_ACCESS_KEY_ID": "testbed", "AWS_SECRET_ACCESS_KEY": "testbed"}


def variables_for(package: Package, container: str, is_isolated: bool) -> dict[str, str]:
    """A runtime or the relay adds those that only it knows, such as PORT and LAMBDA_TASK_ROOT."""
    own = with_heap_variables(package) if is_isolated else package.env
    if package.debug_port is not None:
        # Docker forwards a published port to the container's own address, not to its loopback.
        host = "0.0.0.0" if is_isolated and not package.shares_network else LOOPBACK
        own = own | {"TESTBED_DEBUG_ADDRESS": f"{host}:{package.debug_port}"}
    match package.protocol:
        case CallProtocol.LAMBDA:
            return _lambda_variables(package, container) | own
        case CallProtocol.HTTP:
            return _knative_variables(package) | own
        case CallProtocol.OPENWHISK:
            return _openwhisk_variables(package) | own
    return own


def url_variables(package: Package) -> list[str]:
    """Name the variables that must hold the address at which the function can call others."""
    synthetic = synthetic_times(package.files)
    if synthetic is not None and not synthetic.calls:
        return []  # A hundred of these can share a pooled container, and its limit on threads.
    names = ["TESTBED_URL"]
    if package.protocol is CallProtocol.LAMBDA and "AWS_ENDPOINT_URL" not in package.env:
        names.append("AWS_ENDPOINT_URL_LAMBDA")
    return [name for name in names if name not in package.env]


def _lambda_variables(package: Package, container: str) -> dict[str, str]:
    day = time.strftime("%Y/%m/%d", time.gmtime())
    has_own_keys = not package.env.keys().isdisjoint(AWS_IDENTITY_VARIABLES)
    keys = {} if has_own_keys else DUMMY_AWS_KEYS
    return keys | {
        "_HANDLER": package.handler,
        "AWS_LAMBDA_FUNCTION_NAME": package.name,
        "AWS_LAMBDA_FUNCTION_VERSION": LATEST,
        "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(package.memory // MIB),
        "AWS_LAMBDA_INITIALIZATION_TYPE": "on-demand",
        "AWS_LAMBDA_LOG_GROUP_NAME": f"/aws/lambda/{package.name}",
        "AWS_LAMBDA_LOG_STREAM_NAME": f"{day}/[{LATEST}]{container}",
        "AWS_REGION": DEFAULT_REGION,
        "AWS_DEFAULT_REGION": DEFAULT_REGION,
        # An SDK that finds no keys would otherwise wait for a metadata service that is not there.
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def _knative_variables(package: Package) -> dict[str, str]:
    return {"K_SERVICE": package.name, "K_CONFIGURATION": package.name, "K_REVISION": package.name}


def _openwhisk_variables(package: Package) -> dict[str, str]:
    action = json.loads(package.annotations.get(OPENWHISK_ACTION, "{}"))
    path = action.get("path", package.name)
    return {"__OW_NAMESPACE": "guest", "__OW_ACTION_NAME": f"/guest/{path}"}
