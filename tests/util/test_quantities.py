"""Parsing and printing sizes, durations and amounts of CPU."""

import re
from contextlib import suppress
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from testbed.util.errors import BadInputError
from testbed.util.quantities import Duration, Millicores, Size
from tests.support.parser_inputs import anything, blanks, numbers


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (Size, "128Mi", 128 * 2**20),
        (Size, "1.5 GiB", 3 * 2**29),
        (Duration, "250ms", 0.25),
        (Duration, "2m", 120),
        (Duration, ".5h", 1800),
    ],
)
def test_a_quantity_is_read_with_its_unit(kind, text, value):
    assert kind.parse(text) == value


@pytest.mark.parametrize(
    ("kind", "text", "advice"),
    [
        (Size, "512m", "write 512Mi"),
        (Size, "1GB", "write 1Gi"),
        (Size, 256, "write 256Mi"),
        (Size, "99999999Ti", "over the limit"),
        (Size, "-1Mi", "is not a size"),
        (Size, "0.5B", "less than a byte"),
        (Duration, 5, "write 5s"),
        (Duration, "5min", "write 5m"),
        (Duration, "5msec", "write 5ms"),
        (Duration, "nan", "is not a duration"),
        (Duration, "250us", "write 0.25ms$"),
        (Duration, "500\u00b5s", "write 0.5ms$"),
        (Duration, "2d", "write 48h$"),
        (Duration, "1h30m", "write 90m$"),
        (Duration, "01:30:00", "write 90m$"),
        (Duration, "12:30", "write 750s for minutes and seconds, or 750m for hours"),
        (Duration, "PT90S", "write 90s$"),
        (Duration, "1month", "is not a duration, .*1h$"),
        (Duration, "-5s", "cannot be negative"),
        (Size, 536870912, "write 512Mi$"),
        (Size, "129e6", "write 125976.5625Ki$"),
        (Size, "1.5G", "write 1.5Gi, or 1464843.75Ki if you count in 1000s"),
        (Size, "512MB", "write 512Mi, or 500000Ki if"),
        (Size, "1Pi", "write 1024Ti$"),
        (Size, "1,5Gi", "use a point for decimals"),
        (Millicores, "500m cores", "write 500m$"),
        (Millicores, "2 vCPUs", "write 2$"),
        (Millicores, "250000u", "write 250m$"),
        (Millicores, "0.0005", "write 1m, the next up"),
        (Millicores, 2_000_000, "over the limit"),
    ],
)
def test_an_error_says_what_to_write(kind, text, advice):
    with pytest.raises(BadInputError, match=advice):
        kind.parse(text)


@given(st.integers(0, 2**50))
def test_a_printed_size_parses_to_the_same_value(size):
    assert Size.parse(str(Size(size))) == size


@given(st.integers(0, 10**12))
def test_a_printed_duration_parses_to_the_same_value(microseconds):
    seconds = microseconds / 1e6
    assert Duration.parse(str(Duration(seconds))) == seconds


@pytest.mark.parametrize("kind", [Size, Duration, Millicores])
@given(anything)
def test_any_input_is_rejected_or_gives_a_finite_amount(kind, text):
    with suppress(BadInputError):
        assert 0 <= kind.parse(text) < 10**19


@pytest.mark.parametrize(
    ("kind", "unit", "factor"),
    [(Size, "Ki", 1024), (Size, "GiB", 2**30), (Duration, "ms", "1/1000"), (Millicores, "", 1000)],
)
@given(numbers, blanks)
def test_a_quantity_is_its_number_times_its_unit(kind, unit, factor, number, blank):
    exact = Fraction(number) * Fraction(factor)
    assert kind.parse(f"{blank}{number}{blank}{unit}") == kind(exact)


FOREIGN_UNITS = [
    (Duration, "us", "1/1000000"),
    (Duration, " minutes", 60),
    (Duration, "d", 86400),
    (Size, "gi", 2**30),
    (Size, " bytes", 1),
    (Millicores, " cores", 1000),
]


@given(st.sampled_from(FOREIGN_UNITS), numbers)
def test_the_advice_is_the_same_quantity(foreign_unit, number):
    kind, unit, factor = foreign_unit
    with pytest.raises(BadInputError) as refusal:
        kind.parse(f"{number}{unit}")
    if kind is Size and 0 < Fraction(number) * Fraction(factor) < 1:
        assert "less than a byte" in str(refusal.value)
        return
    _, _, advice = str(refusal.value).partition("; write ")
    assert kind.parse(advice) == kind(Fraction(number) * Fraction(factor))


@pytest.mark.parametrize("kind", [Size, Duration, Millicores])
@given(
    st.from_regex(r"[0-9]{1,18}(\.[0-9]{1,18})?(e-?[0-9]{1,2})?", fullmatch=True),
    st.sampled_from(["", "ns", "w", "m", "M", "Gi", "PB", "B", "u", "h5s", ":30"]),
)
def test_whatever_is_advised_can_be_read(kind, number, unit):
    try:
        kind.parse(number + unit)
    except BadInputError as error:
        for advice in re.findall(r"(?:; write|, or) (?!end)([^ ,]+)", str(error)):
            assert kind.parse(advice) >= 0
