"""Formats durations, counts and lists for use in a sentence, and makes any text safe to show."""

import re
from collections.abc import Iterable

ROUNDS_TO_ONE_SECOND_S = 0.9995
UNPRINTABLE = re.compile(
    r"""[\x00-\x08\x0b-\x1f\x7f-\x9f]                    # control characters, but for \t and \n
    | [\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]     # these reorder the text around them
    | [\u2028\u2029]                                     # line and paragraph separators
    | [\ud800-\udfff\ufffe\uffff]                        # UTF-8 or XML cannot hold these
    """,
    re.VERBOSE,
)


def printable(text: str) -> str:
    """Escapes the characters that could control a terminal, or disguise other text."""
    return UNPRINTABLE.sub(_escape, text)


def one_line(text: str) -> str:
    """For a title, where a line break in a name could pass for a line of our own."""
    return printable(text).replace("\n", "\\n")


def _escape(match: re.Match[str]) -> str:
    character = match[0]
    if character < " ":
        return character.encode("unicode_escape").decode()
    # JSON can hold the rest as they are. With JSON's own escape, a document keeps its value.
    return f"\\u{ord(character):04x}"


def format_duration(seconds: float) -> str:
    if seconds >= ROUNDS_TO_ONE_SECOND_S:
        decimals = 2 if seconds < 10 else 1
        return f"{seconds:,.{decimals}f} s"
    decimals = 1 if seconds < 0.01 else 0
    return f"{seconds * 1e3:z.{decimals}f} ms"


def plural(count: int, noun: str) -> str:
    """Gives "1 call" or "2,000 calls"."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def format_list(items: Iterable[str], comma: str = ", ", most: int = 5, word: str = "and") -> str:
    """Gives "a, b and c". A list of more than `most` items ends in "and 7 more".

    With any other `comma`, the last item is joined like the rest: "a; b; c".
    """
    shown = list(items)
    if len(shown) > most:
        hidden_count = len(shown) - (most - 1)
        shown = [*shown[: most - 1], f"{hidden_count:,} more"]
    if len(shown) < 2 or comma != ", ":
        return comma.join(shown)
    return f"{comma.join(shown[:-1])} {word} {shown[-1]}"
