"""Escapes the terminal control sequences in users' text, whichever code prints it."""

import sys
from io import TextIOWrapper
from typing import TextIO

from testbed.util.text import printable


class PrintableStream(TextIOWrapper):
    """Escapes all that is written to it. Colours and cursor moves go to `original` instead."""

    def __init__(self, original: TextIOWrapper) -> None:
        # JSON must be UTF-8 in any locale. Writing through keeps the two streams in order.
        original.reconfigure(encoding="utf-8")
        flushes_lines = original.line_buffering or original.write_through
        super().__init__(original.buffer, "utf-8", line_buffering=flushes_lines, write_through=True)
        self.original = original

    def write(self, text: str) -> int:
        super().write(printable(text))
        return len(text)

    def close(self) -> None:
        self.flush()  # The buffer belongs to `original`, so it stays open.


def escape_standard_streams() -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout = PrintableStream(sys.stdout)
    if isinstance(sys.stderr, TextIOWrapper):
        sys.stderr = PrintableStream(sys.stderr)


def unescaped(stream: TextIO) -> TextIO:
    return stream.original if isinstance(stream, PrintableStream) else stream
