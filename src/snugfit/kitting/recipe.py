"""What one disassembly taught, and its file: a NumPy .npz archive of plain arrays and one JSON header."""

import io
import json
import zipfile
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.npyio import NpzFile

from snugfit.errors import InputError
from snugfit.files import PathLike, reading, write_atomically
from snugfit.geometry.outline import area_and_centre
from snugfit.geometry.poses import Array
from snugfit.kitting.relief import Relief

FORMAT, VERSION = "snugfit recipe", 1
MAX_BYTES = 512 << 20  # Unpacked.
MAX_EXTENT = 8.0  # Metres; no length in a recipe comes near it.


@dataclass(frozen=True, eq=False)
class Seat:
    """One part's seat. The grids are one crop of the kit's."""

    filled: Relief
    empty: Relief  # Just after the part left: slots under it are still filled.
    mask: Array  # The part's cells.
    outline: Array  # (N, 3) x, y and sigma, anticlockwise, of the part as it lay in the kit.
    rim: Array | None  # Of its pocket, if that follows the part closely.
    under: tuple[int, ...]  # Earlier slots that the part covers.
    height: float | None = None  # Of the part on the table, if it was set down in view.
    gap: float | None = None  # Then, how far inside the rim, or else the outline, its own edge lies.


@dataclass(frozen=True, eq=False)
class Recipe:
    kit: Relief  # With every taught part taken out.
    extent: Array  # The kit's cells.
    slots: list[Seat]  # In the order of filling.
    has_intensity: bool

    @cached_property
    def stands(self) -> bool:
        """Whether the kit itself shows in depth. A see-through tray or a printed sheet does not."""
        return bool(np.mean(self.kit.heights[self.extent] > self.kit.least_step) > 0.1)

    def save(self, path: PathLike) -> None:
        """The old file, if there is one, stays whole until the new one is."""
        arrays, slots = _grids("kit", self.kit) | {"kit.extent": self.extent}, []
        for index, slot in enumerate(self.slots):
            name = f"slot{index}"
            arrays |= _grids(f"{name}.filled", slot.filled) | _grids(f"{name}.empty", slot.empty)
            arrays[f"{name}.mask"] = slot.mask
            for key, outline in (("outline", slot.outline), ("rim", slot.rim)):
                if outline is not None:
                    arrays[f"{name}.{key}"] = outline
            corner = [axis.start for axis in self.kit.window_of(slot.filled)]
            slots.append({"corner": corner, "under": slot.under, "height": slot.height, "gap": slot.gap})
        kit = self.kit
        header = {"format": FORMAT, "version": VERSION, "origin": kit.origin.tolist(), "cell": kit.cell}
        header |= {"noise": kit.noise, "blur": kit.blur, "has_intensity": self.has_intensity, "slots": slots}
        buffer = io.BytesIO()
        np.savez_compressed(buffer, allow_pickle=False, header=np.array(json.dumps(header)), **arrays)
        write_atomically(path, buffer.getvalue())


def read_recipe(path: PathLike) -> Recipe:
    with reading(path, "a recipe") as file:
        with zipfile.ZipFile(file) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{file} unpacks to more than {MAX_BYTES >> 20} MB, the limit for a recipe")
        with np.load(file, allow_pickle=False) as arrays:
            header = json.loads(str(arrays["header"]))
            _require(header["format"] == FORMAT and header["version"] >= 1)
            if header["version"] > VERSION:
                raise InputError(
                    f"{file} is a version {header['version']} recipe, and this snugfit reads up to version {VERSION}: "
                    "upgrade snugfit"
                )
            return _recipe(header, arrays)


def _grids(name: str, relief: Relief) -> dict[str, Array]:
    return {f"{name}.heights": relief.heights, f"{name}.look": relief.look, f"{name}.seen": relief.seen}


def _recipe(header: dict, arrays: NpzFile) -> Recipe:
    origin, (cell, noise, blur) = np.array(header["origin"], float), (header[k] for k in ("cell", "noise", "blur"))
    _require(origin.shape == (2,) and np.abs(origin).max() < MAX_EXTENT)
    _require(1e-5 < cell < 0.05 and 0 <= noise < 0.05 and 0 <= blur < 0.05)

    def relief(name: str, corner: Array, mask: Array) -> Relief:
        heights, look, seen = (arrays[f"{name}.{grid}"] for grid in ("heights", "look", "seen"))
        _require(heights.shape == look.shape == seen.shape == mask.shape and min(mask.shape) > 2 and mask.ndim == 2)
        _require(heights.dtype == look.dtype == np.float32 and seen.dtype == mask.dtype == bool and mask.any())
        _require(np.abs(heights).max() < MAX_EXTENT and np.abs(look).max() < 100)
        return Relief(heights, origin + cell * corner[::-1], float(cell), float(noise), float(blur), look, seen)

    extent, slots = arrays["kit.extent"], []
    kit = relief("kit", np.zeros(2), extent)
    for index, entry in enumerate(header["slots"]):
        name, corner, height, gap = f"slot{index}", np.array(entry["corner"], int), entry["height"], entry["gap"]
        mask, under = arrays[f"{name}.mask"], tuple(map(int, entry["under"]))
        _require(corner.min() >= 0 and (corner + mask.shape <= extent.shape).all())
        _require(all(0 <= lower < index for lower in under) and (height is None or 0 < height < MAX_EXTENT))
        _require(gap is None or abs(gap) < MAX_EXTENT)
        filled, empty = relief(f"{name}.filled", corner, mask), relief(f"{name}.empty", corner, mask)
        rim = _outline(arrays[f"{name}.rim"], filled) if f"{name}.rim" in arrays else None
        slots.append(Seat(filled, empty, mask, _outline(arrays[f"{name}.outline"], filled), rim, under, height, gap))
    _require(bool(slots))
    return Recipe(kit, extent, slots, bool(header["has_intensity"]))


def _outline(table: Array, relief: Relief) -> Array:
    cells = relief.to_cells(table[:, :2])
    _require(table.dtype == float and table.shape[1] == 3 and len(table) >= 8 and np.abs(table[:, 2]).max() < 1)
    _require(cells.min() > -20 and (cells.max(0) < np.array(relief.heights.shape[::-1]) + 20).all())
    _require(area_and_centre(table)[0] > relief.cell**2)
    return np.ascontiguousarray(table)


def _require(sound: bool | np.bool_) -> None:
    if not sound:
        raise ValueError("a damaged recipe")
