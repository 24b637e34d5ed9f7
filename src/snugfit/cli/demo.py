"""The demo command."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import snugfit
from snugfit.cli.kitting import finish
from snugfit.cli.options import AsJson
from snugfit.cli.output import announce_compiling, print_json, say, write_picture
from snugfit.errors import needs_extra


def demo(
    sim: Annotated[bool, Option("--sim", help="Fill the kit in the simulated cell, and write an animation.")] = False,
    out: Annotated[Path, Option(help="Folder for the frame and the pictures.")] = Path("demo"),
    as_json: AsJson = False,
) -> None:
    """Render a table with a board and loose parts, plan it, and draw the plan."""
    from snugfit.files import make_folder
    from snugfit.sensing.frame import write_frame
    from snugfit.synthetic.bench import demo_bench
    from snugfit.synthetic.render import render

    announce_compiling()
    if sim:
        needs_extra("sim")
        _fill(make_folder(out), as_json)
    names = [make_folder(out) / name for name in ("demo-depth.png", "demo-camera.json", "demo-intensity.png")]
    write_frame(render(demo_bench()), *names)
    say("Rendered a frame. To plan it again: snugfit plan {} --camera {} --intensity {}".format(*names))
    frame = snugfit.read_frame(*names)
    finish([frame], snugfit.plan(frame), out / "plan.png", as_json)


def _fill(out: Path, as_json: bool) -> None:
    from snugfit.cell.trials import demo_cell
    from snugfit.report.animation import Animation
    from snugfit.report.plan_picture import draw_plan

    cell = demo_cell()
    frame = cell.capture()
    write_picture(draw_plan([frame], snugfit.plan(frame)), out / "plan.png")
    animation = Animation(cell.world)
    cell.watch = animation.watch
    outcome = snugfit.run(cell)
    animation.save(out / "demo.gif")
    say(f"Wrote {out / 'demo.gif'}")
    parts, seated = len(cell.world.parts), sum(part is not None for part in cell.world.seats())
    if as_json:
        print_json({"parts": parts, "seated": seated, "stop": outcome.stop, "reason": outcome.reason})
    else:
        print(f"Seated {seated} of {parts} parts in the simulated cell: {outcome.reason}.")
    raise Exit(0 if seated == parts else 1)
