"""Options that the training commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Out = Annotated[Path, Option(help="Folder for the model, its checkpoints and its TensorBoard logs.")]
Steps = Annotated[int | None, Option(help="Train for this many steps.")]
Minutes = Annotated[float | None, Option(help="Train for this long. With --steps, stop here and allow --resume.")]
Device = Annotated[str, Option(help="auto, cpu or cuda.")]
Resume = Annotated[bool, Option("--resume", help="Go on from the checkpoints in --out.")]
Workers = Annotated[int, Option(help="Processes that make batches ahead.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
