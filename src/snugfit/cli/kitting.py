"""The kitting commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

import snugfit
from snugfit.cli.options import (
    POSE_FORMATS,
    AsJson,
    CameraFile,
    CameraPose,
    Depth,
    DepthScale,
    Intensity,
    Model,
    Picture,
    Refine,
    Report,
    ToolPose,
    Workspace,
    box_of,
    protect_inputs,
)
from snugfit.cli.output import (
    announce_compiling,
    plain,
    print_json,
    print_table,
    write_page,
    write_picture,
    xyz_mm,
)

if TYPE_CHECKING:
    from snugfit import Frame, Plan


def plan(
    depth: Depth,
    camera: CameraFile,
    intensity: Intensity = None,
    recipe: Annotated[Path | None, Option(help="From `snugfit teach`: fill that kit as it was taught.")] = None,
    pose: CameraPose = None,
    tool_pose: ToolPose = None,
    depth_scale: DepthScale = None,
    method: Annotated[str, Option(help="auto, geometry or form2fit.")] = "auto",
    model: Model = None,
    refine: Refine = True,
    cup_diameter: Annotated[float, Option(help="Of the suction cup, in metres.")] = 0.008,
    max_clearance: Annotated[float, Option(help="A part with more room all round does not fit, in metres.")] = 0.004,
    workspace: Workspace = None,
    picture: Picture = None,
    report: Report = None,
    networks: Annotated[Path | None, Option(help="Write a picture of what Form2Fit's networks see.")] = None,
    pixel: Annotated[tuple[int, int] | None, Option(metavar="X Y", help="With --networks: match this pixel.")] = None,
    pose_format: Annotated[str, Option(help=f"Of the tool poses in --json: {POSE_FORMATS}")] = "matrix",
    as_json: AsJson = False,
) -> None:
    """Say which loose part goes into which pocket, from one depth frame."""
    from snugfit.geometry.pose_formats import check_format

    check_format(pose_format)
    protect_inputs([picture, report, networks], [depth, intensity, camera, recipe, pose, tool_pose])
    frame = snugfit.read_frame(depth, camera, intensity, depth_scale=depth_scale, pose=pose, tool_pose=tool_pose)
    taught, box = snugfit.read_recipe(recipe) if recipe else None, box_of(workspace)
    announce_compiling()
    result = snugfit.plan(frame, taught, method, cup_diameter, max_clearance, box, model=model, refine=refine)
    if networks:
        from snugfit.report.network_picture import draw_networks

        write_picture(draw_networks(frame, model, pixel, box), networks)
    if report:
        from snugfit.report.pages import plan_page

        write_page(plan_page(frame, result, depth.name), report)
    finish(frame, result, picture, as_json, pose_format)


def finish(frame: "Frame", result: "Plan", picture: Path | None, as_json: bool, pose_format: str = "matrix") -> None:
    if picture:
        from snugfit.report.plan_picture import draw_plan

        write_picture(draw_plan(frame, result), picture)
    if as_json:
        from snugfit.geometry.pose_formats import to_row

        fields = plain(result)
        for step, entry in zip(result.steps, fields["steps"], strict=True) if result.coordinates == "world" else []:
            entry["tool_poses"] = {name: to_row(T, pose_format) for name, T in step.tool_poses()._asdict().items()}
        print_json(fields)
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
