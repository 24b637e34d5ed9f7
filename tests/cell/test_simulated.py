import numpy as np
import pytest
import trimesh
from robots import simulated

from snugfit.cell.trials import Setup
from snugfit.geometry.poses import invert, rigid, yaw
from snugfit.synthetic.cup import random_grip
from snugfit.synthetic.mesh import Mesh
from snugfit.synthetic.solids import resting_solids
from snugfit.synthetic.world import KINDS


def set_down(cell, part, shift, heading=None):
    """Carry a part by the truth to 2 mm over its seat, and `shift` to one side."""
    grip = random_grip(cell.world.parts[part], cell.rng)
    heading = cell.rng.uniform(0, 7) if heading is None else heading
    aside = rigid(np.eye(3), [shift * np.cos(heading), shift * np.sin(heading), 0.002])
    assert cell.pick(np.eye(4), cell.world.T_world_parts[part] @ grip)
    cell.place(np.eye(4), aside @ cell.world.T_world_seat(part) @ grip)


@pytest.mark.parametrize("index", range(2 * len(KINDS)), ids=lambda index: "-".join(Setup().names(index)))
def test_parts_settle_within_their_clearance_and_jam_3_mm_beyond_it(index):
    for beyond, expected in ((-0.0003, True), (0.003, False)):
        cell = Setup().cell(0, index)
        for part in range(len(cell.world.parts)):
            set_down(cell, part, cell.sensor.clearance + beyond)
        assert {part is not None for part in cell.world.seats()} == {expected}


def test_a_jammed_part_tips_into_its_pocket():
    cell = Setup(("layers",)).cell(0, 0)
    set_down(cell, 0, 0.005, yaw(cell.world.T_world_seat(0)))
    T = cell.world.T_world_parts[0]
    assert T[2, 2] < np.cos(np.radians(3)) and 0.005 < T[2, 3] < cell.world.kits[0].rim


def test_without_physics_a_part_goes_straight_down():
    cell = simulated(physics=False)
    set_down(cell, 0, 0.001)
    set_down(cell, 1, 0.002)
    assert cell.world.seats() == [0, None]
    assert cell.world.T_world_parts[1][2, 3] == pytest.approx(cell.world.kits[0].rim)


def test_a_tray_is_moulded_round_a_given_mesh():
    shapes = trimesh.creation.box([0.06, 0.03, 0.02]), trimesh.creation.cylinder(0.025, 0.02)
    solids = tuple(resting_solids(Mesh.of(shape.vertices, shape.faces), 0.045)[0] for shape in shapes)
    cell = Setup(("tray",), solids=solids).cell(0, 0)
    set_down(cell, 0, 0.001)
    set_down(cell, 1, 0.0045)
    assert set(cell.world.parts) == set(solids) and cell.world.seats() == [0, None]


def test_neither_the_kit_nor_a_covered_part_comes_up():
    cell = Setup(("layers",)).cell(0, 0, filled=True)
    world, down = cell.world, np.diag([1.0, -1, -1])
    corner = np.array(world.kits[0].area.bounds[:2]) + 0.006
    assert not cell.pick(np.eye(4), world.T_world_kits[0] @ rigid(down, [*corner, world.kits[0].rim]))
    exposed = world.T_world_parts[0] @ rigid(down, [0, -0.006, world.parts[0].height])
    assert not cell.pick(np.eye(4), exposed)
    world.T_world_parts[1:] = [None] * (len(world.parts) - 1)
    assert cell.pick(np.eye(4), exposed)


def test_a_nudge_takes_seated_parts_along():
    cell = simulated(nudge_at=1)
    before = cell.world.T_world_kits[0]
    set_down(cell, 0, 0)
    set_down(cell, 1, 0)
    assert 0.005 <= np.linalg.norm((invert(before) @ cell.world.T_world_kits[0])[:2, 3]) <= 0.015
    assert cell.world.seats() == [0, None]
