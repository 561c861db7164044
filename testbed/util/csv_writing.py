"""Encodes rows as CSV, for programs or for spreadsheets."""

import csv
import io
import re
from collections.abc import Iterable

# A leading minus starts a formula too, unless the cell is a plain negative number.
FORMULA_START = re.compile(r"[=+@\t\r]|-(?![0-9.]+$)")


def encode_csv(header: Iterable[object], rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    writer.writerows(rows)
    return text.getvalue().encode()


def encode_spreadsheet(header: Iterable[object], rows: Iterable[Iterable[object]]) -> bytes:
    """Like `encode_csv`, but escapes the cells that a spreadsheet would run as formulas."""
    return encode_csv(_escape_formulas(header), (_escape_formulas(row) for row in rows))


def _escape_formulas(row: Iterable[object]) -> list[object]:
    return [f"'{cell}" if _looks_like_formula(cell) else cell for cell in row]


def _looks_like_formula(cell: object) -> bool:
    return isinstance(cell, str) and FORMULA_START.match(cell) is not None
