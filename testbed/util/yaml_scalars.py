"""Decides what an unquoted YAML value means, from the type that its key takes.

PyYAML follows YAML 1.1, which goes by the spelling alone: `NO` is false, `12:30` is 750 and `010`
is 8. Here a key that takes text gets the text as written, and only a boolean key knows `yes`.
"""

import re
from math import isfinite

from testbed.util.errors import BadInputError

NULLS = {"", "~", "null", "Null", "NULL"}
BOOLEANS = {"true": True, "false": False}
OLD_BOOLEANS = {"yes": True, "on": True, "no": False, "off": False}

DIGITS = r"(?:[0-9]{1,3}(?:_[0-9]{3})+|[0-9]+)"  # 1_000 is a number, and 2024_01 is not
INTEGER = re.compile(rf"[-+]?(?:{DIGITS}|0x[0-9a-fA-F][0-9a-fA-F_]*|0b[01][01_]*)")
DECIMAL = re.compile(rf"[-+]?(?:{DIGITS}\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
LEADING_ZERO = re.compile(r"[-+]?0[0-9_]+")
OCTAL = re.compile(r"[-+]?0[0-7_]+")
SAME_IN_OCTAL = re.compile(r"[-+]?0+[0-7]")
NOT_FINITE = re.compile(r"[-+]?\.(?:inf|nan)", re.IGNORECASE)
# A hash such as 12e4, an address, a phone number, a version such as 3.10, or a date such as 01.02.
COULD_BE_TEXT = re.compile(r"[0-9]+[eE][0-9]+|0[xb].*|\+[0-9]+|[0-9]+\.[0-9]+0|0[0-9]+\.[0-9]+")
MAX_NUMBER_CHARS = 1000


class Unquoted(str):
    """A value that was written without quotes, and has no type yet."""


def as_boolean(text: str) -> bool | str:
    return (BOOLEANS | OLD_BOOLEANS).get(text.lower(), text)


def as_number(text: str) -> int | float | str:
    """The number that `text` spells, or else the text."""
    if len(text) > MAX_NUMBER_CHARS:
        return text
    if SAME_IN_OCTAL.fullmatch(text):
        return int(text)
    if LEADING_ZERO.fullmatch(text):
        raise _leading_zero_error(text)
    if INTEGER.fullmatch(text):
        return int(text, base=0)
    if DECIMAL.fullmatch(text) and isfinite(float(text)):
        return float(text)
    return text


def as_json_value(text: str) -> bool | int | float | str:
    """The value of a key that takes any type, as in a payload."""
    if text in (text.lower(), text.title(), text.upper()) and text.lower() in BOOLEANS:
        return as_boolean(text)
    if OCTAL.fullmatch(text):
        raise _leading_zero_error(text)
    if LEADING_ZERO.fullmatch(text):  # such as 08540, which PyYAML writes without quotes
        return text
    if NOT_FINITE.fullmatch(text):
        raise BadInputError(f"JSON has no number {text}; write a finite one, or quote it as text")
    return as_number(text)


def as_json_key(text: str) -> int | float | str:
    """A number that prints as it was written stays a number, which saved digests rely on."""
    number = text if LEADING_ZERO.fullmatch(text) else as_number(text)
    return number if str(number) == text else text


def describe_ambiguity(text: str, value: object) -> str | None:
    """A warning, if the writer may have meant another type than `as_json_value` chose."""
    if text.lower() in OLD_BOOLEANS:
        boolean = str(as_boolean(text)).lower()
        return f"{text} is read as text; quote it to say so, or write {boolean}"
    if isinstance(value, int | float) and COULD_BE_TEXT.fullmatch(text):
        return f"{text} is read as a number; write {value} to say so, or quote it"
    return None


def _leading_zero_error(text: str) -> BadInputError:
    return BadInputError(
        f"{text} has a leading zero, which YAML may take for octal; drop the zero, or quote it"
    )
