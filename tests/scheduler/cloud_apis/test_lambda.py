"""Lambda's API, over HTTP. tests/e2e/test_cloud_apis.py uses real clients and containers."""

import asyncio
import json
from base64 import b64decode, b64encode
from hashlib import sha256

import pytest
from msgspec.structs import replace

from testbed.api.link.calls import MAX_BODY_BYTES
from testbed.functions.package import Package
from testbed.scheduler.responses import RefusedError
from testbed.scheduling.core.outcomes import ErrorKind, Failure
from tests.support.zips import zip_of

FUNCTIONS = "/2015-03-31/functions"
F = f"{FUNCTIONS}/f"
INVOKE = f"POST {F}/invocations"
TAIL = {"X-Amz-Log-Type": "Tail"}
EVENT = {"X-Amz-Invocation-Type": "Event"}
PROVISIONED = "/2019-09-30/functions/f/provisioned-concurrency"
INVALID = (400, "InvalidParameterValueException")
NOT_FOUND = (404, "ResourceNotFoundException")
CONFLICT = (409, "ResourceConflictException")
SECRET = {"Variables": {"KEY": "hunter22"}}
IMAGE = {"Code": {"ImageUri": "shop:1"}, "Runtime": None, "Handler": None}


def zipped(*paths):
    return {"ZipFile": b64encode(zip_of(dict.fromkeys(paths, "main = dict"))).decode()}


def creation(**fields):
    defaults = {"FunctionName": "f", "Runtime": "python3.99", "Handler": "app.handler"}
    return defaults | {"Code": zipped("app.py")} | fields


def create(api, **fields):
    return api(f"POST {FUNCTIONS}", creation(**fields))


def refusal(response):
    return response.status, response.headers.get("x-amzn-ErrorType")


def signed_by(key):
    scope = "20260101/us-east-1/lambda/aws4_request"
    return f"AWS4-HMAC-SHA256 Credential={key}/{scope}, SignedHeaders=host, Signature=0"


def log_of(response):
    return b64decode(response.headers["X-Amz-Log-Result"]).decode()


# Managing functions


def test_a_function_has_lambdas_defaults_and_gives_back_its_metadata_after_a_restart(api):
    created = create(api, Role="role", Description="text", Tags={"a": "1"}, Environment=SECRET)
    assert created.status == 201
    package = api.functions["f"]
    assert (package.memory, package.timeout_s, package.python) == (2**27, 3, "3.99")
    archive = b64decode(zipped("app.py")["ZipFile"])
    assert b64decode(created.json["CodeSha256"]) == sha256(archive).digest()
    assert (created.json["Role"], created.json["Description"]) == ("role", "text")
    api.restart()
    assert api(f"GET {F}").json == {"Configuration": created.json, "Code": {}, "Tags": {"a": "1"}}
    assert refusal(create(api)) == CONFLICT
    assert api(f"DELETE {F}").status == 204
    assert refusal(api(f"GET {F}")) == NOT_FOUND


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"Layers": ["arn"]}, "does not support Layers"),
        ({"VpcConfig": {"SubnetIds": ["s"]}}, "does not support VpcConfig"),
        ({"KMSKeyArn": "key"}, "does not support KMSKeyArn"),
        ({"EphemeralStorage": {"Size": 1024}}, "does not support EphemeralStorage"),
        ({"Code": {"S3Bucket": "b", "S3Key": "k"}}, "send the zip itself"),
        ({"Code": {}}, "either ZipFile or ImageUri"),
        ({"Code": {"ZipFile": "AAAA"}}, "not a zip archive"),
        ({"Code": zipped("shop/app.py")}, "only the folder shop"),
        ({"Code": zipped("app.js")}, "leads to a node file"),
        ({"Code": zipped("app.py", "bootstrap")}, "needs a provided runtime"),
        ({"Runtime": "provided.al2023"}, "no file named bootstrap"),
        ({"Runtime": "java21"}, "does not support the runtime 'java21'"),
        ({"Runtime": "python3.7"}, "from 3.8 on"),
        ({"Runtime": None}, "needs a Runtime"),
        ({"Handler": None}, "needs a Handler"),
        ({"Timeout": 0}, "$.Timeout"),
        ({"FunctionName": "a b"}, "not a valid function name"),
        ({"PackageType": "Image"}, "goes with ImageUri"),
        (IMAGE | {"Handler": "a.b"}, "an image has no Runtime or Handler"),
        (IMAGE | {"ImageConfig": {"WorkingDirectory": "/a"}}, "WorkingDirectory"),
    ],
)
def test_what_would_have_no_effect_is_refused(api, fields, message):
    response = create(api, **fields)
    assert refusal(response) == INVALID
    assert message in response.json["message"]
    assert api.functions == {}


def test_a_field_that_asks_for_nothing_is_accepted(api):
    off = {"Layers": [], "Publish": False, "VpcConfig": {"SubnetIds": []}}
    assert create(api, **off, TracingConfig={"Mode": "PassThrough"}).status == 201


def test_a_bootstrap_takes_any_word_as_its_handler(api):
    created = create(api, Runtime="provided.al2023", Handler="main", Code=zipped("bootstrap"))
    assert created.json["Handler"] == "main"
    assert "not on Amazon Linux" in created.json["StateReason"]
    assert api.functions["f"].uses_relay


def test_an_image_takes_its_handler_or_its_command_from_image_config(api):
    assert create(api, **IMAGE, ImageConfig={"Command": ["a.b"]}).json["PackageType"] == "Image"
    assert api.functions["f"].handler == "a.b"
    api(f"PUT {F}/configuration", {"ImageConfig": {"EntryPoint": ["/run"], "Command": ["a b"]}})
    api(f"PUT {F}/code", {"ImageUri": "shop:2"})
    package = api.functions["f"]
    assert (package.image, package.command, package.handler) == ("shop:2", "/run 'a b'", "")
    assert refusal(api(f"PUT {F}/code", zipped("app.py"))) == INVALID


def test_a_missing_python_is_replaced_openly_and_never_under_its_extension_modules(api):
    api.invoker.missing_python = "3.99"
    assert "no image with Python 3.99" in create(api).json["StateReason"]
    assert api.functions["f"].python == ""

    compiled = zipped("app.py", "fast.cpython-399-x86_64-linux-gnu.so")
    assert api(f"PUT {F}/code", compiled).json["message"] == "no registry"
    assert list(api.functions["f"].files) == ["app.py"]

    api.invoker.missing_python = None
    assert "StateReason" not in api(f"PUT {F}/code", compiled).json
    assert api.functions["f"].python == "3.99"


def test_an_update_keeps_the_other_settings_of_a_function_from_testbed_deploy(api):
    settings = {"timeout_s": 0.5, "network": "none", "routes": ["/a"], "reserved_concurrency": 2}
    deployed = Package("f", {"main.py": b"main = list"}, env={"A": "1"}, image="base", **settings)
    api.deploy(deployed)
    assert api(f"PUT {F}/configuration", {"MemorySize": 512}).json["Timeout"] == 1
    assert api(f"PUT {F}/code", zipped("main.py")).status == 200
    expected = replace(deployed, memory=2**29, files={"main.py": b"main = dict"})
    assert replace(api.functions["f"], annotations={}) == expected


def test_a_dry_run_and_a_stale_revision_change_nothing(api):
    revision = create(api).json["RevisionId"]
    update = zipped("app.py", "more.py")
    assert api(f"PUT {F}/configuration", {"Timeout": 9, "RevisionId": revision}).status == 200
    assert api(f"PUT {F}/code", update | {"RevisionId": revision}).status == 412
    assert api(f"PUT {F}/code", update | {"DryRun": True}).status == 200
    assert list(api.functions["f"].files) == ["app.py"]


def test_a_change_during_an_update_is_a_conflict(api):
    async def change_during_an_update():
        update = asyncio.create_task(api.exchange(f"PUT {F}/code", zipped("app.py")))
        while not api.deployments.is_deploying("f"):
            await asyncio.sleep(0)
        response = await api.exchange(f"PUT {F}/configuration", {"Timeout": 9})
        update.cancel()
        return response

    create(api)
    api.invoker.holds_builds = True
    assert refusal(api.runner.run(change_during_an_update())) == CONFLICT


def test_a_deletion_between_pages_skips_no_function(api):
    for name in "abc":
        create(api, FunctionName=name)
    first = api(f"GET {FUNCTIONS}/?MaxItems=2").json
    api(f"DELETE {FUNCTIONS}/a")
    second = api(f"GET {FUNCTIONS}?MaxItems=2&Marker={first['NextMarker']}").json
    names = [each["FunctionName"] for page in (first, second) for each in page["Functions"]]
    assert names == ["a", "b", "c"]
    assert "NextMarker" not in second


def test_reserved_concurrency_and_tags_leave_a_function_warm_and_an_update_does_not(api):
    create(api, Tags={"a": "1", "b": "2"})
    api(INVOKE)
    path = "functions/f/concurrency"
    api(f"PUT /2017-10-31/{path}", {"ReservedConcurrentExecutions": 0})
    assert api(f"GET /2019-09-30/{path}").json == {"ReservedConcurrentExecutions": 0}
    throttled = api(INVOKE)
    assert refusal(throttled) == (429, "TooManyRequestsException")
    assert throttled.json["Reason"] == "ReservedFunctionConcurrentInvocationLimitExceeded"
    api(f"DELETE /2017-10-31/{path}")
    api("POST /2017-03-31/tags/f", {"Tags": {"c": "3"}})
    api("DELETE /2017-03-31/tags/f?tagKeys=a&tagKeys=b")
    assert api("GET /2017-03-31/tags/f").json == {"Tags": {"c": "3"}}
    assert api(INVOKE).headers["Testbed-Start"] == "warm"
    api(f"PUT {F}/configuration", {"Description": "again"})
    assert api(INVOKE).headers["Testbed-Start"] == "cold"


def test_other_operations_are_refused_and_never_retried(api):
    create(api)
    for route in (
        f"POST {F}/policy",
        f"DELETE {F}:1",
        f"PATCH {F}",
        f"DELETE {F}?Qualifier=1",
        "GET /2018-10-31/layers",
    ):
        assert refusal(api(route)) == INVALID
    assert refusal(api("POST /2021-10-31/functions/f/url", {"AuthType": "AWS_IAM"})) == INVALID
    assert refusal(api(INVOKE, headers={"X-Amz-Invocation-Type": "Later"})) == INVALID
    assert api.invoker.calls == []


# Calls


def test_a_function_is_found_by_every_form_of_its_name(api):
    create(api)
    arn = "arn%3Aaws%3Alambda%3Aeu-west-1%3A123456789012%3Afunction%3Af"
    for name in ("f:$LATEST", "123456789012:function:f", arn, f"{arn}%3A%24LATEST"):
        assert api(f"POST {FUNCTIONS}/{name}/invocations?Qualifier=$LATEST").json == {}
    for rest in ("f:live/invocations", "f/invocations?Qualifier=1", "g/invocations"):
        assert refusal(api(f"POST {FUNCTIONS}/{rest}")) == NOT_FOUND


@pytest.mark.filterwarnings("ignore:Sending a large body")
def test_a_payload_is_any_json_up_to_the_limit(api):
    create(api)
    largest = b'"' + b"x" * (MAX_BODY_BYTES - 2) + b'"'
    for payload in (b"null", b"[1, 2]", b"1e999", largest):
        assert api(INVOKE, payload).text == payload.decode()
    assert refusal(api(INVOKE, largest + b" ")) == (413, "RequestTooLargeException")
    for payload in (b"{", b'"\xff"', b"[" * 10**5):
        assert refusal(api(INVOKE, payload)) == (400, "InvalidRequestContentException")
    assert api(INVOKE, headers={"X-Amz-Invocation-Type": "DryRun"}).status == 204
    assert len(api.invoker.calls) == 4


def test_a_client_context_reaches_the_invoker_as_one_line_of_json(api):
    create(api)
    encoded = b64encode('{"custom":\r\n {"é": 1}}'.encode()).decode()
    api(INVOKE, headers={"X-Amz-Client-Context": encoded})
    assert api.invoker.calls[0].options.client_context == json.dumps({"custom": {"é": 1}})
    assert api(INVOKE, headers={"X-Amz-Client-Context": "{}"}).status == 400


@pytest.mark.parametrize(
    ("kind", "message", "error_type"),
    [
        (ErrorKind.FUNCTION_ERROR, "KeyError: 'a'", "KeyError"),
        (ErrorKind.INIT_FAILED, "Runtime.HandlerNotFound: no", "Runtime.HandlerNotFound"),
        (ErrorKind.CRASHED, "f exited", "Runtime.ExitError"),
        (ErrorKind.OUT_OF_MEMORY, "", "Runtime.OutOfMemory"),
        (ErrorKind.TIMEOUT, "", "Sandbox.Timedout"),
        (ErrorKind.RESULT_TOO_LARGE, "", "Function.ResponseSizeTooLarge"),
    ],
)
def test_a_functions_failure_is_a_200(api, kind, message, error_type):
    create(api)
    api.invoker.failure = Failure(kind, message)
    api.invoker.result = b""
    response = api(INVOKE)
    assert (response.status, response.headers["X-Amz-Function-Error"]) == (200, "Unhandled")
    assert response.json["errorType"] == error_type


def test_only_a_call_that_cannot_have_run_invites_a_retry(api):
    create(api, FunctionName="huge", MemorySize=10240)
    assert refusal(api(f"POST {FUNCTIONS}/huge/invocations")) == (500, "ServiceException")
    create(api)
    api.invoker.is_lost_during_calls = True
    lost = api(INVOKE)
    assert (lost.status, lost.json["errorType"]) == (200, "Testbed.InvokerLost")


def test_secrets_are_masked_in_errors_and_in_the_log_of_a_caller_with_no_token(api):
    create(api, Environment=SECRET)
    api.invoker.failure = Failure(ErrorKind.FUNCTION_ERROR, "E: ${KEY}")
    api.invoker.result = b'{"errorMessage": "hunter22", "stackTrace": ["at hunter\\u00322"]}'
    api.invoker.printed = ["it is hunter22"]
    anonymous = api(INVOKE, headers=TAIL, authorization=signed_by("any"))
    assert anonymous.json == {"errorMessage": "${KEY}", "stackTrace": ["at ${KEY}"]}
    assert "it is ${KEY}" in log_of(anonymous)
    assert "it is hunter22" in log_of(api(INVOKE, headers=TAIL))


def test_the_tail_has_the_calls_own_lines_and_at_most_4_kib(api):
    create(api)
    api.invoker.printed = ["€" * 2000]
    cold = api(INVOKE, headers=TAIL)
    assert 4090 < len(log_of(cold).encode()) <= 4096
    assert "Init Duration" in log_of(cold)
    api.invoker.printed = ["second"]
    warm = api(INVOKE, headers=TAIL)
    request = f"RequestId: {warm.headers['x-amzn-RequestId']}"
    assert log_of(warm).splitlines() == [
        f"START {request} Version: $LATEST",
        "second",
        f"END {request}",
        f"REPORT {request}\tDuration: 1.50 ms\tBilled Duration: 2 ms\tMemory Size: 128 MB\t",
    ]


# Access


def test_on_loopback_only_a_call_needs_no_token(api):
    create(api, Environment=SECRET)
    assert api(INVOKE, authorization="").status == 200
    for route in (
        f"GET {FUNCTIONS}",
        f"POST {FUNCTIONS}",
        f"GET {F}",
        f"DELETE {F}",
        f"PUT {F}/code",
        f"GET {F}/configuration",
        f"PUT {F}/configuration",
        "PUT /2017-10-31/functions/f/concurrency",
        "DELETE /2017-10-31/functions/f/concurrency",
        "POST /2017-03-31/tags/f",
    ):
        response = api(route, authorization=signed_by("other"))
        assert refusal(response) == (403, "UnrecognizedClientException")
    for headers in ({"Origin": "http://example.test"}, {"Host": "example.test"}):
        assert refusal(api(INVOKE, headers=headers)) == (403, "AccessDeniedException")


def test_beyond_loopback_a_call_needs_the_token_whatever_its_characters(api):
    create(api)
    token = "".join(map(chr, range(ord("!"), ord("~") + 1))) + "/20260101/"
    api.restart(token, listens_on_loopback=False)
    assert api(INVOKE, authorization=signed_by("other")).status == 403
    assert api(INVOKE, authorization=signed_by(token)).status == 200


# Events, versions and provisioned concurrency


def test_an_event_is_accepted_although_throttled_but_not_if_it_can_never_run(api):
    create(api)
    api("PUT /2017-10-31/functions/f/concurrency", {"ReservedConcurrentExecutions": 0})
    accepted = api(INVOKE, headers=EVENT)
    assert (accepted.status, accepted.text) == (202, "")
    status = api(f"GET /v1/requests/{accepted.headers['Testbed-Request-Id']}?wait=1m").json
    assert status["error"]["kind"] == "throttled"
    assert api(INVOKE, "x" * 2**20, headers=EVENT).status == 413
    create(api, FunctionName="huge", MemorySize=4096)
    assert api(f"POST {FUNCTIONS}/huge/invocations", headers=EVENT).status == 500


def test_event_settings_are_put_updated_stored_and_deleted(api):
    path = "/2019-09-25/functions/f/event-invoke-config"
    create(api)
    destination = {"Destination": create(api, FunctionName="g").json["FunctionArn"]}
    assert refusal(api(f"GET {path}")) == NOT_FOUND
    api(f"PUT {path}", {"MaximumRetryAttempts": 0, "DestinationConfig": {"OnFailure": destination}})
    api(f"POST {path}", {"DestinationConfig": {"OnSuccess": destination}})
    api.restart()
    [settings] = api(f"GET {path}/list").json["FunctionEventInvokeConfigs"]
    assert settings["MaximumRetryAttempts"] == 0
    assert settings["DestinationConfig"] == {"OnSuccess": destination, "OnFailure": destination}
    assert "MaximumRetryAttempts" not in api(f"PUT {path}", {"MaximumEventAgeInSeconds": 60}).json

    assert refusal(api(f"PUT {path}", {"MaximumRetryAttempts": 3})) == INVALID
    for arn, message in {
        "arn:aws:sqs:us-east-1:000000000000:queue": "give a function's ARN",
        "000000000000:function:f": "its own destination",
        "000000000000:function:h": "does not exist",
    }.items():
        config = {"DestinationConfig": {"OnFailure": {"Destination": arn}}}
        assert message in api(f"PUT {path}", config).text
    assert [api(f"DELETE {path}").status for _ in range(2)] == [204, 404]


def test_a_version_is_never_run_as_other_code(api):
    assert create(api, Publish=True).json["Version"] == "1"
    assert api(f"POST {F}/versions").json["Version"] == "1"
    alias = {"Name": "live", "FunctionVersion": "1"}
    assert [api(f"POST {F}/aliases", alias).status for _ in range(2)] == [201, 409]
    api(f"PUT {F}/configuration", {"Description": "the same code"})
    assert api(f"{INVOKE}?Qualifier=live").headers["X-Amz-Executed-Version"] == "1"

    api(f"PUT {F}/code", zipped("app.py", "more.py"))
    assert refusal(api(f"{INVOKE}?Qualifier=live")) == CONFLICT
    assert api(f"POST {F}/versions").json["Version"] == "2"
    assert refusal(api(f"PUT {F}/aliases/live", {"FunctionVersion": "3"})) == NOT_FOUND
    api(f"PUT {F}/aliases/live", {"FunctionVersion": "2"})
    api.restart()
    assert api(f"POST {F}:live/invocations").headers["X-Amz-Executed-Version"] == "2"
    assert refusal(api(f"{INVOKE}?Qualifier=1")) == CONFLICT
    assert [each["Version"] for each in api(f"GET {F}/versions").json["Versions"]] == [
        "$LATEST",
        "2",
    ]
    assert [each["Name"] for each in api(f"GET {F}/aliases").json["Aliases"]] == ["live"]


def test_provisioned_concurrency_sets_the_minimum_and_keeps_the_function_warm(api):
    create(api, Publish=True)
    api(f"POST {F}/aliases", {"Name": "live", "FunctionVersion": "1"})
    api(INVOKE)
    put = api(f"PUT {PROVISIONED}?Qualifier=live", {"ProvisionedConcurrentExecutions": 3})
    assert (put.status, put.json["Status"]) == (202, "IN_PROGRESS")
    assert put.json["AvailableProvisionedConcurrentExecutions"] == 0
    config = api(f"GET {PROVISIONED}?Qualifier=live").json
    assert (config["Status"], config["AvailableProvisionedConcurrentExecutions"]) == ("READY", 3)
    assert len(api.scheduler.core.cluster.containers) == 4  # The first call's has stayed.
    too_many = {"ProvisionedConcurrentExecutions": 100}
    assert refusal(api(f"PUT {PROVISIONED}?Qualifier=live", too_many)) == INVALID

    assert api(f"GET {PROVISIONED}?Qualifier=1").status == 404
    api(f"DELETE {PROVISIONED}?Qualifier=1")
    assert api.functions["f"].min_containers == 3
    api(f"DELETE {F}/aliases/live")
    assert api(f"GET {PROVISIONED}?List=ALL").json == {"ProvisionedConcurrencyConfigs": []}


def test_provisioned_concurrency_fails_if_no_container_starts(api):
    create(api)
    api.invoker.launch_failure = Failure(ErrorKind.INIT_FAILED, "why")
    api(f"PUT {PROVISIONED}?Qualifier=$LATEST", {"ProvisionedConcurrentExecutions": 1})
    assert api(f"GET {PROVISIONED}?Qualifier=$LATEST").json["Status"] == "FAILED"


def test_a_failed_build_does_not_bring_back_a_function_that_was_deleted_meanwhile(api):
    create(api)
    builds = api.scheduler.invokers.builds

    async def delete_and_fail(recipe):
        del builds.build_everywhere  # Any later build succeeds.
        api.deployments.delete("f")
        raise RefusedError(ErrorKind.BUILD_FAILED, "no registry")

    builds.build_everywhere = delete_and_fail
    response = api(f"PUT {F}/configuration", {"Runtime": "python3.98"})
    assert "deleted, during this deploy" in response.text
    assert "f" not in api.functions


def test_the_masked_log_hides_values_that_were_replaced_or_deleted(api):
    create(api, Environment=SECRET)
    api.invoker.printed = ["it is hunter22"]
    api(INVOKE)

    def masked_log():
        return [line["text"] for line in api("GET /v1/logs?masked=true").json["entries"]]

    api(f"PUT {F}/configuration", {"Environment": {"Variables": {"KEY": "hunter"}}})
    assert masked_log() == ["it is ${KEY}"]
    api(f"DELETE {F}")
    assert masked_log() == ["it is ${KEY}"]
