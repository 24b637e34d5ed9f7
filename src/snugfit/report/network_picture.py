"""What Form2Fit's networks see: both heatmaps, the descriptors, and the best match for one pixel."""

import cv2
import numpy as np
from PIL import Image, ImageDraw

from snugfit.errors import InputError
from snugfit.files import PathLike
from snugfit.form2fit.images import Sight, at, corners, pixels_of
from snugfit.form2fit.inference import load_networks
from snugfit.form2fit.planner import choose_action, part_turn
from snugfit.form2fit.proposer import look_at_kits
from snugfit.geometry.poses import Array, apply
from snugfit.kitting.alignment import observe
from snugfit.kitting.scene import survey
from snugfit.kitting.settings import Settings
from snugfit.report.canvas import AMBER, INK, PAPER, SERIES, captioned, font
from snugfit.sensing.frame import Frame
from snugfit.sensing.heightmap import NO_TABLE, Workspace, as_box

PANEL_WIDTH = 600
GUTTER = 6


def draw_networks(
    frame: Frame,
    model: PathLike | None = None,
    pixel: tuple[int, int] | None = None,
    workspace: Workspace | None = None,
) -> Image.Image:
    """`pixel` is x and y on a loose part in the depth image. Without one, the planner's own pick is shown."""
    networks = load_networks(model)
    if (observation := observe([frame], as_box(workspace))) is None:
        raise InputError(NO_TABLE)
    kits = [kit.extent for kit in survey(observation, Settings()).kits]
    sight = look_at_kits(observation.views[0].heightmap, kits, networks)
    if (action := choose_action(networks, sight)) is None:
        raise InputError("the networks have nothing to show: the frame must hold a kit and a loose part")
    pick = action.pick if pixel is None else _on_part(frame, sight, pixel)
    loose, kit = pixels_of(sight.loose), pixels_of(sight.kit)
    of_loose, of_kit = networks.describe(sight, False, loose)[0], networks.describe(sight, True, kit)
    distances = np.linalg.norm(of_kit - of_loose[np.linalg.norm(loose - pick, axis=1).argmin()], axis=2)
    step, best = np.unravel_index(distances.argmin(), distances.shape)
    colours = _colours(np.vstack([of_loose, of_kit[step]]))
    suction, place = networks.heat("suction", sight, False), networks.heat("place", sight, True)
    nearness = 1 - distances[step] / networks.preset.margin
    turn = np.degrees(part_turn(int(step), len(of_kit)))
    panels = {
        "Gray and height": _backdrop(sight),
        "Suction on the parts, place on the kit": _painted(sight, _glow(at(suction, loose)), _glow(at(place, kit))),
        "Descriptors, the kit's at the best turn": _painted(sight, colours[: len(loose)], colours[len(loose) :]),
        "Nearness to the chosen pixel's descriptor": _painted(sight, None, _glow(nearness)),
    }
    notes = [(AMBER, "The chosen pixel"), (SERIES[0], f"Its best match, {distances.min():.2f} away")]
    return captioned(
        _sheet(panels, sight, pick, kit[best]), f"the networks turn this part by {turn:.0f} degrees", notes
    )


def _on_part(frame: Frame, sight: Sight, pixel: tuple[int, int]) -> Array:
    x, y = pixel
    if 0 <= x < frame.camera.width and 0 <= y < frame.camera.height and frame.depth[y, x] > 0:
        point = np.append(frame.camera.rays[y, x], 1) * frame.depth[y, x]
        found = sight.to_pixels(point if frame.T_world_camera is None else apply(frame.T_world_camera, point))
        if at(sight.loose, found[None])[0]:
            return found
    raise InputError(f"pixel {x}, {y} of the depth image does not lie on a loose part")


def _backdrop(sight: Sight) -> Array:
    gray, heights = sight.image.astype(np.float32).transpose(2, 0, 1)
    shade = (0.6 * gray + 0.5 * heights / max(float(heights.max()), 1e-6)) * (sight.kit | sight.loose)
    return np.repeat((30 + 225 * shade.clip(0, 1)).astype(np.uint8)[..., None], 3, 2)


def _painted(sight: Sight, on_parts: Array | None, on_kit: Array) -> Array:
    canvas = _backdrop(sight)
    for mask, colours in ((sight.loose, on_parts), (sight.kit, on_kit)):
        if colours is not None:
            canvas[mask] = 0.3 * canvas[mask] + 0.7 * colours
    return canvas


def _glow(values: Array) -> Array:
    return cv2.applyColorMap((255 * values.clip(0, 1)).astype(np.uint8)[:, None], cv2.COLORMAP_INFERNO)[:, 0, ::-1]


def _colours(descriptors: Array) -> Array:
    """The three directions in which they vary most, as red, green and blue."""
    centred = descriptors - descriptors.mean(0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, np.arange(-3, 0) % descriptors.shape[1]]
    along = centred @ axes
    return (128 + 64 * along / (along.std(0) + 1e-9)).clip(0, 255)


def _sheet(panels: dict[str, Array], sight: Sight, pick: Array, match: Array) -> Image.Image:
    """Two by two, and seen from above: y runs up the page."""
    hull = corners(sight.kit | sight.loose)
    low, high = (
        np.maximum(hull.min(0) - 6, 0).astype(int),
        np.minimum(hull.max(0) + 7, sight.kit.shape[::-1]).astype(int),
    )
    scale = PANEL_WIDTH / max(high - low)
    height = int((high[1] - low[1]) * scale) + 30
    sheet = Image.new("RGB", (2 * PANEL_WIDTH + GUTTER, 2 * height), PAPER)
    pen = ImageDraw.Draw(sheet)
    for index, (title, canvas) in enumerate(panels.items()):
        left, top = index % 2 * (PANEL_WIDTH + GUTTER), index // 2 * height
        shown = cv2.resize(canvas[low[1] : high[1], low[0] : high[0]][::-1], None, fx=scale, fy=scale)
        sheet.paste(Image.fromarray(shown), (left, top + 30))
        pen.text((left + 8, top + 6), title, INK, font(18))
        for spot, colour in ((pick, AMBER), (match, SERIES[0])) if index >= 2 else ():
            x, y = left + (spot[0] - low[0] + 0.5) * scale, top + 30 + (high[1] - spot[1] - 0.5) * scale
            pen.ellipse((x - 8, y - 8, x + 8, y + 8), None, colour, 3)
    return sheet
