import numpy as np
import pytest
import shapely
import trimesh

from snugfit import InputError
from snugfit.geometry.poses import lifted, planar, rigid
from snugfit.synthetic.blocks import convex_pieces, moved
from snugfit.synthetic.cup import seal
from snugfit.synthetic.mesh import Mesh
from snugfit.synthetic.solids import flat_solid, resting_solids
from snugfit.synthetic.world import KINDS, TABLE, lay_out, make_kits

DOWN = np.diag([1.0, -1, -1])


def world_of(kind, seed=0, **options):
    rng = np.random.default_rng(seed)
    return lay_out(make_kits(kind, rng, 0.0015), rng, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_parts_are_scattered_apart_and_seated_once_filled(kind):
    world = world_of(kind)
    areas = [moved(solid.area, T) for _, solid, T in world.present()]
    areas += [moved(kit.area, T) for kit, T in zip(world.kits, world.T_world_kits, strict=True)]
    assert shapely.union_all(areas).area == pytest.approx(sum(area.area for area in areas))
    assert all(map(TABLE.contains, areas))
    assert set(world.seats()) == {None}
    world.fill()
    assert world.seats() == list(range(len(world.parts)))


@pytest.mark.parametrize("kind", ["blister", "board", "printed"])
def test_a_pocket_has_its_clearance_and_no_chamfer(kind):
    world = world_of(kind)
    world.T_world_parts = [None] * len(world.parts)
    for number, (_, slot) in enumerate(world.slots):
        assert slot.pocket.exterior.distance(moved(slot.solid.area, slot.T_kit_part)) == pytest.approx(0.0015, rel=0.05)
        for shift, rests in ((0.0013, slot.T_kit_part[2, 3]), (0.002, world.kits[0].rim)):
            T = rigid(np.eye(3), [shift, 0, 0.05]) @ world.T_world_seat(number)
            assert T[2, 3] - world.gap_below(slot.solid, T) == pytest.approx(rests, abs=1e-6)


def test_convex_pieces_tile_the_deck():
    deck = world_of("board").kits[0].blocks[-1].area
    pieces = [shapely.Polygon(corners) for corners in convex_pieces(deck)]
    assert sum(piece.convex_hull.area for piece in pieces) == pytest.approx(deck.area)
    assert shapely.union_all(pieces).symmetric_difference(deck).area < 1e-12


def test_a_flip_that_fits_fails_only_a_printed_part():
    world = world_of("layers", filled=True)
    world.T_world_parts[0] = world.T_world_parts[0] @ lifted(planar(0, 0, np.pi))
    assert world.seats()[0] == 0
    world = next(
        w for w in (world_of("printed", seed) for seed in range(9)) if len(w.parts[0].area.exterior.coords) == 5
    )
    world.fill()
    world.T_world_parts[0] = world.T_world_parts[0] @ lifted(planar(0, 0, np.pi))
    assert (world.seats()[0], world.seats(prints=False)[0]) == (None, 0)


def test_the_upper_layer_pins_the_lower():
    world = world_of("layers", filled=True)
    assert [world.pinned(part) for part in range(len(world.parts))] == [not slot.after for _, slot in world.slots]


def test_the_cup_fails_on_edges_in_the_air_and_on_steep_faces():
    plate = flat_solid(shapely.box(-0.02, -0.02, 0.02, 0.02), 0.01).mesh
    assert seal(plate, rigid(DOWN, [0.015, 0, 0.011])).travel == pytest.approx(0.001)
    assert seal(plate, rigid(DOWN, [0.017, 0, 0.01])) is None
    assert seal(plate, rigid(DOWN, [0, 0, 0.02])) is None
    for degrees, upright, aligned in ((15, True, True), (30, False, True), (50, False, False)):
        T = trimesh.transformations.rotation_matrix(np.radians(degrees), [1, 0, 0], [0, 0, 0.01])
        tool = rigid(DOWN, [0, 0, 0.01])
        assert (bool(seal(plate.placed(T), tool)), bool(seal(plate.placed(T), T @ tool))) == (upright, aligned)


def test_a_mesh_is_laid_on_its_broadest_side_and_scaled_to_fit():
    box = trimesh.creation.box([0.06, 0.02, 0.04], trimesh.transformations.euler_matrix(0.3, 0.8, 0.1))
    solid = resting_solids(Mesh.of(box.vertices, box.faces), 0.045)[0]
    assert (solid.height, solid.area.area) == pytest.approx((0.02, 0.06 * 0.04), rel=0.02)
    assert resting_solids(Mesh.of(1000 * box.vertices, box.faces), 0.045)[0].radius == pytest.approx(0.045, rel=0.02)
    with pytest.raises(InputError, match="flat or empty"):
        resting_solids(Mesh.of(np.eye(3), [0, 1, 2]), 0.045)
