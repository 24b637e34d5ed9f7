"""The kitting commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import snugfit
from snugfit.cli.options import CAMERA_HELP, AsJson, DepthScale, Picture, protect_inputs
from snugfit.cli.output import announce_compiling, print_json, print_table, say, xyz_mm
from snugfit.errors import InputError

if TYPE_CHECKING:
    from snugfit import Frame, Plan

Box = tuple[float, float, float, float, float, float]


def plan(
    depth: Annotated[Path, Argument(help="Depth image: 16-bit PNG, TIFF or .npy.")],
    camera: Annotated[Path, Option(help=CAMERA_HELP)],
    intensity: Annotated[Path | None, Option(help="Gray or colour image, pixel for pixel with depth.")] = None,
    pose: Annotated[Path | None, Option(help="4x4 T_world_camera; with --tool-pose, T_tool_camera.")] = None,
    tool_pose: Annotated[Path | None, Option(help="4x4 T_world_tool at capture, for a wrist camera.")] = None,
    depth_scale: DepthScale = None,
    method: Annotated[str, Option(help="auto or geometry.")] = "auto",
    cup_diameter: Annotated[float, Option(help="Of the suction cup, in metres.")] = 0.008,
    max_clearance: Annotated[float, Option(help="A part with more room all round does not fit, in metres.")] = 0.004,
    workspace: Annotated[Box | None, Option(metavar="X0 Y0 Z0 X1 Y1 Z1", help="Look only inside this box.")] = None,
    picture: Picture = None,
    as_json: AsJson = False,
) -> None:
    """Say which loose part goes into which pocket, from one depth frame."""
    protect_inputs([picture], [depth, intensity])
    frame = snugfit.read_frame(depth, camera, intensity, depth_scale=depth_scale, pose=pose, tool_pose=tool_pose)
    announce_compiling()
    box = (workspace[:3], workspace[3:]) if workspace else None
    result = snugfit.plan(frame, method=method, cup_diameter=cup_diameter, max_clearance=max_clearance, workspace=box)
    _finish(frame, result, picture, as_json)


def demo(
    out: Annotated[Path, Option(help="Folder for the frame and the picture.")] = Path("demo"), as_json: AsJson = False
) -> None:
    """Render a table with a board and loose parts, plan it, and draw the plan."""
    from snugfit.sensing.frame import write_frame
    from snugfit.synthetic.bench import demo_bench
    from snugfit.synthetic.render import render

    names = [out / name for name in ("demo-depth.png", "demo-camera.json", "demo-intensity.png")]
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{out} cannot be made a folder: {error.strerror}") from error
    announce_compiling()
    write_frame(render(demo_bench()), *names)
    say("Rendered a frame. To plan it again: snugfit plan {} --camera {} --intensity {}".format(*names))
    frame = snugfit.read_frame(*names)
    _finish(frame, snugfit.plan(frame), out / "plan.png", as_json)


def _finish(frame: "Frame", result: "Plan", picture: Path | None, as_json: bool) -> None:
    if picture:
        from snugfit.report.canvas import save
        from snugfit.report.plan_picture import draw_plan

        save(draw_plan(frame, result), picture)
        say(f"Wrote {picture}")
    if as_json:
        print_json(result)
    else:
        _print_plan(result)
    raise Exit(0 if result.complete else 1)


def _print_plan(result: "Plan") -> None:
    rows = [
        [
            str(n),
            str(s.part),
            str(s.pocket),
            xyz_mm(s.pick),
            xyz_mm(s.place),
            f"{s.turn_deg:6.1f}",
            f"{1000 * s.clearance:.1f}",
        ]
        for n, s in enumerate(result.steps, 1)
    ]
    if rows:
        where = f"({result.coordinates}, mm)"
        print_table(["step", "part", "pocket", f"pick {where}", f"place {where}", "turn (deg)", "spare (mm)"], rows)
    for step in result.withheld:
        print(f"Withheld ({step.verdict}): part {step.part} into pocket {step.pocket}: {step.reason}.")
    for label, regions in (("Leftover part", result.leftover_parts), ("Empty pocket", result.empty_pockets)):
        for region in regions:
            print(f"{label} {region.id}: {region.reason}.")
    print(f"{'Complete' if result.complete else 'Not complete'}: {result.reason}.")
