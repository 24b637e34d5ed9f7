"""Tables for spreadsheets."""

import csv
import io
from collections.abc import Iterable, Sequence

from snugfit.files import PathLike, write_atomically


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    stream = io.StringIO()
    csv.writer(stream).writerows([header, *([_as_text(cell) for cell in row] for row in rows)])
    write_atomically(path, stream.getvalue().encode(errors="replace"))


def _as_text(cell: object) -> object:
    risky = isinstance(cell, str) and (cell[:1] in ("\t", "\r") or cell.lstrip()[:1] in ("=", "+", "-", "@"))
    return f"'{cell}" if risky else cell
