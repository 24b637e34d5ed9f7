"""A table on which a scene is laid out piece by piece, from flat shapes."""

from dataclasses import dataclass, field

import shapely

from snugfit.geometry.poses import Pose, planar
from snugfit.synthetic import shapes
from snugfit.synthetic.blocks import PAINT_THICKNESS, Block, carve, moved, sheet, widened
from snugfit.synthetic.mesh import Mesh, join, table
from snugfit.synthetic.shapes import Shape


@dataclass(eq=False)
class Bench:
    """The world's origin is the middle of the table. Poses are planar, 3x3."""

    blocks: list[Block] = field(default_factory=list)
    paints: list[Mesh] = field(default_factory=list)

    def add(self, shape: Shape, T_world_shape: Pose, base: float = 0.0, shade: float = 0.75) -> None:
        """Stand a part, or a board, on a surface at height `base`."""
        self.blocks.append(Block(moved(shape.area, T_world_shape), base, base + shape.height, shade))
        if shape.printed:
            for mark, x, y in ((shapes.rectangle(0.016, 0.004), 0, 0.006), (shapes.polygon(3, 0.005), 0.005, -0.005)):
                self.paint(mark, T_world_shape @ planar(x, y, 0), 0.0, shade / 3)

    def carve(self, shape: Shape, T_world_shape: Pose, clearance: float, floor: float) -> None:
        self.blocks = carve(self.blocks, widened(moved(shape.area, T_world_shape), clearance), floor)

    def paint(self, shape: Shape, T_world_shape: Pose, margin: float, shade: float) -> None:
        """Shade whatever is uppermost under the shape."""
        area, film = widened(moved(shape.area, T_world_shape), margin), PAINT_THICKNESS * (1 + len(self.paints) / 20)
        coats = [sheet(area.intersection(block.area).buffer(0), block.top + film, shade) for block in self.blocks]
        self.paints.append(join([sheet(area, film, shade), *coats]))

    def rest_height(self, shape: Shape, T_world_shape: Pose) -> float:
        """Where the underside of a part stops when it is let down without sliding."""
        area = moved(shape.area, T_world_shape)
        return max((block.top for block in self.blocks if shapely.intersects(block.area, area)), default=0.0)

    def mesh(self) -> Mesh:
        return join([*(block.mesh() for block in self.blocks), *self.paints, table()])


def demo_bench() -> Bench:
    """A board of five pockets, their parts (two of them touching), and a mirror image that fits nowhere."""
    bench, T_world_board = Bench(), planar(0.13, 0, 0.15)
    bench.add(shapes.rectangle(0.25, 0.19, 0.014), T_world_board, shade=0.5)
    layout = [
        (shapes.ell(0.036), (-0.075, 0.042, 0.0), (-0.25, 0.09, 2.0)),
        (shapes.arrow(0.034), (0.005, 0.045, 0.0), (-0.13, 0.125, -1.0)),
        (shapes.polygon(6, 0.026), (0.08, 0.042, 0.0), (-0.162, 0.012, 0.0)),
        (shapes.tee(0.036), (-0.05, -0.042, 0.0), (-0.24, -0.09, 0.9)),
        (shapes.polygon(4, 0.03, 0.015), (0.05, -0.042, 0.0), (-0.111, 0.012, 0.6)),
    ]
    for shape, seat, lying in layout:
        bench.carve(shape, T_world_board @ planar(*seat), 0.0015, 0.005)
        bench.add(shape, planar(*lying))
    bench.add(shapes.ell(0.036).mirrored(), planar(-0.11, -0.11, 0.4))
    return bench
