"""Says how to write, in our units, a quantity that was written in some other tool's."""

import re
from collections.abc import Mapping
from decimal import Decimal
from math import ceil

MAX_BYTES = 2**50
MAX_CORES = 10**6
MAX_DIGITS = 15  # on each side of the decimal point
MAX_CHARS = 80
NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?"
TERM = re.compile(rf"\+?({NUMBER})\s*([^\W\d_]*)\s*")
CLOCK = re.compile(r"(?:([0-9]+):)?([0-9]+):([0-5][0-9](?:\.[0-9]+)?)")
ISO_8601_DURATION = re.compile(r"P(?:([0-9]+[DW])|([0-9]+D)?T(.+))")

SECONDS_BY_SYNONYMS = {
    "ns nsec nanos nanosecond": "1e-9",
    "us \u00b5s \u03bcs usec micros microsecond": "1e-6",
    "ms msec milli millisec millisecond": "1e-3",
    "s sec second": "1",
    "m min minute": "60",
    "h hr hour": "3600",
    "d day": "86400",
    "w wk week": "604800",
    "y yr year": "31536000",
}
SECONDS_BY_NAME = {
    name: Decimal(seconds)
    for names, seconds in SECONDS_BY_SYNONYMS.items()
    for name in names.split()
}
TIME_UNITS = {unit: SECONDS_BY_NAME[unit] for unit in ("h", "m", "s", "ms")}

SIZE_PREFIXES = "kmgtp"
SIZE_UNIT = re.compile(
    r"(?P<binary>[kmgtp]i|kibi|mebi|gibi|tebi)(?:b|bytes?)?"
    r"|(?P<decimal>[kmgtp]|kilo|mega?|giga?|tera)(?:s|b|bytes?)?"
    r"|b|bytes?|"
)
SIZE_UNITS = {"Ti": Decimal(2**40), "Gi": Decimal(2**30), "Mi": Decimal(2**20), "Ki": Decimal(1024)}
CPU_UNIT = re.compile(r"(?P<prefix>milli|[mun]|)\s*(?:v?cpus?|cores?)?")
MILLICORES_BY_PREFIX = {"": "1000", "m": "1", "milli": "1", "u": "1e-3", "n": "1e-6"}


def advise_size(text: str) -> str:
    number, unit = _split(text)
    match = SIZE_UNIT.fullmatch(unit)
    if number is None or match is None:
        return _describe_unreadable(text, "a size, such as 256Mi or 1Gi")
    prefix = match["binary"] or match["decimal"]
    power = SIZE_PREFIXES.index(prefix[0]) + 1 if prefix else 0
    size = number * 1024**power
    if size > MAX_BYTES:
        return f"the size {text} is over the limit of {_in_size_units(Decimal(MAX_BYTES))}"
    if unit and 0 < size < 1:
        return f"the size {text} is less than a byte"

    if match["decimal"]:
        # We do not guess: Docker reads 512m as mebibytes, Kubernetes as thousandths of a byte.
        advice = f"the size {text} is ambiguous; write {_in_size_units(size, like=prefix)}"
        if text.strip().endswith("m"):
            return advice
        return f"{advice}, or {_in_size_units(number * 1000**power)} if you count in 1000s"
    problem = f"the size {text} needs one of the units Ki, Mi, Gi and Ti"
    if not unit and number < SIZE_UNITS["Mi"]:  # hardly meant as bytes
        mebibytes = _in_size_units(number * SIZE_UNITS["Mi"], like="m")
        advice = f"{problem}; write {mebibytes} if you mean mebibytes"
        if size < SIZE_UNITS["Ki"]:
            return advice
        return f"{advice}, or {_in_size_units(size)} if bytes"
    return f"{problem}; write {_in_size_units(size, like=prefix)}"


def advise_duration(text: str) -> str:
    problem = f"the duration {text} needs one of the units ms, s, m and h"
    number, unit = _split(text)
    if number is not None and not unit and (spelling := _format_quantity(number, "s")):
        return f"{problem}; write {spelling} if you mean seconds"

    clock = CLOCK.fullmatch(text.strip()) if len(text) <= MAX_CHARS else None
    seconds = _total_seconds(f"{clock[1] or 0}h{clock[2]}m{clock[3]}s" if clock else text)
    spelling = None if seconds is None else _in_units(seconds, TIME_UNITS)
    if seconds is None or spelling is None:
        return _describe_unreadable(text, "a duration, such as 250ms, 10s, 2m or 1h")
    if clock and clock[1] is None and (as_hours := _in_units(seconds * 60, TIME_UNITS)):
        return f"{problem}; write {spelling} for minutes and seconds, or {as_hours} for hours"
    for our_unit, factor in TIME_UNITS.items():
        if number is not None and factor == _seconds_in(unit):  # as in 90min, which stays minutes
            spelling = _format_quantity(number, our_unit) or spelling
    return f"{problem}; write {spelling}"


def advise_cpu(text: str) -> str:
    with_words_joined = re.sub(r"(?<=[a-zA-Z]) (?=[a-zA-Z])", "", text)  # as in "500 milli cores"
    number, unit = _split(with_words_joined)
    match = CPU_UNIT.fullmatch(unit)
    if number is None or match is None:
        return _describe_unreadable(text, "an amount of CPU, such as 2 or 500m")
    millicores = number * Decimal(MILLICORES_BY_PREFIX[match["prefix"]])
    if millicores > MAX_CORES * 1000:
        return f"the CPU {text} is over the limit of {MAX_CORES} cores"
    if millicores % 1:
        return f"the CPU {text} is not in whole thousandths; write {ceil(millicores)}m, the next up"
    spelling = _in_units(millicores, {"": Decimal(1000), "m": Decimal(1)})
    return f"the CPU {text} must be a bare number of cores, or end in m; write {spelling}"


def _describe_unreadable(text: str, expected: str) -> str:
    shown = text if len(text) <= MAX_CHARS else f"{text[:MAX_CHARS]}..."
    problem = f"{shown!r} is not {expected}"
    if text == "None":  # The key had no value.
        return f"this needs {expected}"
    if re.match(r"-[0-9.]", text):
        return f"{problem}; it cannot be negative"
    if re.search(r"[0-9],[0-9]", text):
        return f"{problem}; use a point for decimals, and nothing between thousands"
    return problem


def _split(text: str) -> tuple[Decimal | None, str]:
    match = TERM.fullmatch(text.strip()) if len(text) <= MAX_CHARS else None
    return (Decimal(match[1]), match[2].lower()) if match else (None, "")


def _total_seconds(text: str) -> Decimal | None:
    """The seconds in a text such as 2d, 1h30m or PT5M."""
    text = text.strip()
    if iso := ISO_8601_DURATION.fullmatch(text):
        text = "".join(iso.groups(default=""))
    if not text or len(text) > MAX_CHARS or TERM.sub("", text):
        return None
    total = Decimal(0)
    for number, unit in TERM.findall(text):
        factor = _seconds_in(unit.lower())
        if factor is None:
            return None
        total += Decimal(number) * factor
    return total


def _seconds_in(unit: str) -> Decimal | None:
    return SECONDS_BY_NAME.get(unit) or SECONDS_BY_NAME.get(unit.removesuffix("s"))


def _in_size_units(size: Decimal, like: str | None = None) -> str | None:
    """Keeps the user's own prefix, `like`, if we have a unit for it."""
    unit = f"{like[0].upper()}i" if like else ""
    if unit in SIZE_UNITS and (spelling := _format_quantity(size / SIZE_UNITS[unit], unit)):
        return spelling
    return _in_units(Decimal(int(size)), SIZE_UNITS)


def _in_units(amount: Decimal, units: Mapping[str, Decimal]) -> str | None:
    """Uses the largest unit that gives a whole number, or else the smallest unit."""
    for unit, factor in units.items():
        number = amount / factor
        if number == number.to_integral_value():
            return _format_quantity(number, unit)
    return _format_quantity(number, unit)


def _format_quantity(number: Decimal, unit: str) -> str | None:
    """None if the number has more digits than we would accept."""
    digits = f"{number.normalize():f}"
    if any(len(part) > MAX_DIGITS for part in digits.split(".")):
        return None
    return digits + unit
