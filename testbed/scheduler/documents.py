"""Decodes the JSON that callers send."""

from typing import TypeVar

import msgspec

from testbed.functions.code import MAX_CODE_SIZE
from testbed.functions.package import Package
from testbed.util.errors import BadInputError
from testbed.util.quantities import decode_quantity

MAX_UPLOAD_BYTES = 2 * MAX_CODE_SIZE  # Base64 and the files' paths add to the code's size.
NO_PARAMS = b"{}"  # what a call with an empty body is given
DECODE_ERRORS = (msgspec.DecodeError, ValueError, RecursionError)

T = TypeVar("T")

decode_object = msgspec.json.Decoder(dict).decode


def decode_document(body: bytes, model: type[T], description: str) -> T:
    try:
        return msgspec.json.decode(body, type=model, dec_hook=decode_quantity)
    except DECODE_ERRORS as error:
        raise BadInputError(f"that is not {description}: {error}") from None


def decode_package(body: bytes, name: str) -> Package:
    try:
        return msgspec.convert(decode_object(body) | {"name": name}, Package)
    except DECODE_ERRORS as error:
        raise BadInputError(f"the body is not a function: {error}") from None


def check_params(params: bytes) -> None:
    try:
        decode_object(params)
    except DECODE_ERRORS as error:
        raise BadInputError(f"the parameters must be a JSON object: {error}") from None
