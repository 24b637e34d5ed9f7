"""Options that several commands share."""

import glob
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from snugfit.errors import InputError

AsJson = Annotated[bool, Option("--json", help="Print one JSON object instead of a table.")]
Picture = Annotated[Path | None, Option(help="Write a picture of the result (.png or .jpg).")]
DepthScale = Annotated[float | None, Option(help="Metres per unit of the depth image, such as 0.001.")]
Report = Annotated[Path | None, Option(help="Write one offline HTML page, with the verdicts and a 3-D view.")]
Model = Annotated[Path | None, Option(help="A folder from `snugfit train`, instead of the shipped model.")]
Refine = Annotated[bool, Option(help="With --no-refine, the proposer's own pose is only verified.")]
POSE_FORMATS = "matrix, ros (x y z qx qy qz qw) or ur (x y z rx ry rz)."
EACH = "Once for each depth image, or one quoted pattern such as '*-intensity.png'."
CAMERA_HELP = "camera.json, ROS or OpenCV YAML, Open3D JSON, or a 3x3 matrix."
CameraFile = Annotated[Path, Option(help=CAMERA_HELP)]
CameraPose = Annotated[Path | None, Option(help="4x4 T_world_camera; with --tool-pose, T_tool_camera.")]
Depth = Annotated[Path, Argument(help="Depth image: 16-bit PNG, TIFF or .npy.")]
Intensity = Annotated[Path | None, Option(help="Gray or colour image, pixel for pixel with depth.")]
ToolPose = Annotated[Path | None, Option(help="4x4 T_world_tool at capture, for a wrist camera.")]
Box = tuple[float, float, float, float, float, float]
Workspace = Annotated[Box | None, Option(metavar="X0 Y0 Z0 X1 Y1 Z1", help="Look only inside this box.")]
PickFrom = Annotated[
    Box | None, Option(metavar="X0 Y0 Z0 X1 Y1 Z1", help="Take parts only from this box, and put none into it.")
]


def box_of(workspace: Box | None) -> tuple[tuple[float, ...], tuple[float, ...]] | None:
    return (workspace[:3], workspace[3:]) if workspace else None


def one_each(given: list[Path] | None, depths: list[Path], option: str, shared: bool = False) -> list[Path | None]:
    """The files of an option, one for each depth image. If they may be `shared`, one file serves them all."""
    if not given:
        return [None] * len(depths)
    if len(given) == 1 and len(depths) > 1 and not given[0].exists():
        given = [Path(name) for name in sorted(glob.glob(str(given[0])))] or given  # noqa: PTH207
    if shared and len(given) == 1:
        return [given[0]] * len(depths)
    if len(given) != len(depths):
        raise InputError(f"there are {len(depths)} depth images, but {option} names {len(given)} files")
    return list(given)


def protect_inputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    """Refuse to write a result over a file that it was made from, or over another result."""
    named = [output.resolve() for output in outputs if output]
    for output in filter(None, outputs):
        if named.count(output.resolve()) > 1:
            raise InputError(f"{output} is named for two outputs")
        if output.exists() and any(given.exists() and output.samefile(given) for given in filter(None, inputs)):
            raise InputError(f"{output} is one of the inputs: choose another name for the output")
