"""The made-up AWS account that Lambda functions and their callers see."""

ACCOUNT_ID = "000000000000"
DEFAULT_REGION = "us-east-1"
LATEST = "$LATEST"  # the only version of a function


def function_arn(name: str) -> str:
    return f"arn:aws:lambda:{DEFAULT_REGION}:{ACCOUNT_ID}:function:{name}"
