"""Printing. Results go to stdout; progress and messages to stderr."""

import dataclasses
import json
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from snugfit.files import write_atomically

if TYPE_CHECKING:
    from PIL.Image import Image


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def write_picture(picture: "Image", path: Path) -> None:
    from snugfit.report.canvas import save

    save(picture, path)
    say(f"Wrote {path}")


def write_page(html: str, path: Path) -> None:
    write_atomically(path, html.encode(errors="replace"))
    say(f"Wrote {path}")


def announce_compiling() -> None:
    """From now on, say so the first time that a kernel is not found in the cache."""
    from numba.core import event

    class Notice(event.Listener):
        said = False

        def on_start(self, _: object) -> None:
            if not self.said:
                self.said = True
                say("Compiling kernels. This takes under a minute, and only happens once.")

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Notice())


def plain(value: Any) -> Any:
    """A result as JSON's types. Bulky fields, which its repr leaves out, are left out here too."""
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value) if field.repr}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(value: Any) -> None:
    print(json.dumps(plain(value)))


def print_table(header: list[str], rows: list[list[str]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 200).print(table)


def xyz_mm(point: Any) -> str:
    return " ".join(f"{1000 * value:7.1f}" for value in point)
