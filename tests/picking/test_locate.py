from dataclasses import replace

import numpy as np
import pytest
import shapely
from heaps import BIN, MESHES, copy_at, disc, error_of, heaped, lying, part, scene_of
from support import DATA, needs_data

import snugfit
from snugfit.geometry.poses import apply, frame_about, invert, rigid, rotation_angle
from snugfit.synthetic import tools
from snugfit.synthetic.blocks import Block
from snugfit.synthetic.cup import seal
from snugfit.synthetic.mesh import Mesh, join
from snugfit.synthetic.render import INDUSTRIAL, render

FINGERS = snugfit.Fingers()


def confident(copies):
    return [copy for copy in copies if copy.verdict == "confident"]


def tool_pose(grasp):
    return rigid(
        frame_about(grasp.approach, np.array([1.0, 0, 0]) if grasp.across is None else grasp.across), grasp.pick
    )


@pytest.mark.parametrize("name", ["bracket", "flange", "plate", "brick"])
def test_copies_in_a_heap_are_found_once_each(name):
    heap, frame = heaped(name)
    found = [
        copy_at(name, copy.T_frame_part, heap.poses) for copy in confident(snugfit.locate(frame, part(name), BIN.box))
    ]
    free = {i for i in range(len(heap.poses)) if tools.share_in_the_way(heap.mesh(), i, np.eye(4)) < 0.02}
    steep = {i for i, T in enumerate(heap.poses) if abs(T[2, 2]) < 0.7}  # These show little of themselves.
    assert None not in found and len(set(found)) == len(found) >= 2
    assert free - steep and free - steep <= set(found)


@pytest.mark.parametrize("name", ["bracket", "flange", "plate"])
@pytest.mark.parametrize("gripper", [None, snugfit.Fingers(opening=0.085)], ids=["cup", "fingers"])
def test_every_grasp_holds_and_strikes_nothing(name, gripper):
    heap, frame = heaped(name, 6, 2)
    copies, mesh = snugfit.locate(frame, part(name), BIN.box, gripper), heap.mesh()
    held = [copy for copy in copies if copy.grasp]
    assert held and held == copies[: len(held)]
    for copy in held:
        index, T, opening = copy_at(name, copy.T_frame_part, heap.poses), tool_pose(copy.grasp), copy.grasp.opening
        assert -copy.grasp.approach[2] > np.cos(np.radians(45))
        assert tools.share_in_the_way(mesh, index, np.eye(4)) < 0.1
        if gripper is None:
            assert seal(mesh, T).body == index and tools.struck_by_cup(mesh, T, 0.008) == set()
        else:
            assert opening <= gripper.opening and tools.pinch(mesh, T, opening, gripper.width, index)
            assert tools.struck_by_fingers(mesh, T, opening, gripper.width, gripper.thickness) == set()


def test_a_part_under_something_has_no_grasp():
    rod = Block(shapely.box(0.005, -0.04, 0.017, 0.04), 0.014, 0.022).mesh()
    (copy,) = confident(snugfit.locate(scene_of((MESHES["brick"], np.eye(4)), (rod, np.eye(4))), part("brick")))
    assert copy.grasp is None and "lie on it" in copy.reason and 0.7 < copy.visible < 0.85


def test_a_plate_whose_hole_is_hidden_is_ambiguous():
    lid = Block(shapely.box(0.012, -0.03, 0.027, 0.03), 0.009, 0.014).mesh()
    copies = snugfit.locate(scene_of((MESHES["plate"], np.eye(4)), (lid, np.eye(4))), part("plate"))
    assert copies and not confident(copies) and copies[0].alternatives and copies[0].grasp is None


def test_fingers_do_not_go_where_the_camera_saw_nothing():
    frame = scene_of((MESHES["brick"], np.eye(4)))
    assert snugfit.locate(frame, part("brick"), gripper=FINGERS)[0].grasp
    points = apply(
        frame.T_world_camera, np.dstack([frame.camera.rays, np.ones(frame.depth.shape)]) * frame.depth[..., None]
    )
    black = snugfit.Frame(np.where(points[..., 2] < 0.002, 0, frame.depth), frame.camera)
    assert not any(copy.grasp for copy in snugfit.locate(black, part("brick"), gripper=FINGERS))


@pytest.mark.parametrize("other", ["brick", "washer", "larger"])
def test_other_things_are_not_taken_for_the_part(other):
    own = MESHES["bracket"]
    thing = MESHES.get(other) or Mesh.of(own.vertices * 1.12, own.faces)
    frame = scene_of(*((thing, lying(x, 0, 0, (0, 0, 700 * x))) for x in (-0.1, 0, 0.1)))
    assert confident(snugfit.locate(frame, part("bracket"))) == []


@pytest.mark.parametrize("tilt", [0, 15])
@pytest.mark.parametrize("variant", ["mirrored", "unbored", "bored twice"])
def test_a_variant_that_differs_by_one_hole_is_not_taken_for_the_part(variant, tilt):
    own, plate = MESHES["bracket"], shapely.box(-0.03, -0.016, 0.03, 0.016)
    holes = {"mirrored": [(0.02, -0.007)], "unbored": [], "bored twice": [(0.02, 0.007), (0, 0)]}[variant]
    plate -= shapely.union_all([disc(0.004 if x else 0.003, x, y) for x, y in holes])
    other = join([Block(plate, 0, 0.007).mesh(), Block(shapely.box(-0.03, -0.016, -0.023, 0.016), 0.007, 0.028).mesh()])
    poses = [lying(x, 0, tilt / 1500, (0, tilt, 700 * x)) for x in (-0.1, 0, 0.1)]
    (copy,) = confident(snugfit.locate(scene_of(*zip([other, own, other], poses, strict=True)), part("bracket")))
    assert copy_at("bracket", copy.T_frame_part, poses) == 1


def test_an_empty_bin_holds_nothing():
    assert snugfit.locate(scene_of((BIN.mesh(), np.eye(4))), part("plate"), BIN.box) == []


def test_only_the_workspace_is_searched():
    frame = scene_of((MESHES["flange"], lying(-0.1, 0)), (MESHES["flange"], lying(0.1, 0)))
    (copy,) = snugfit.locate(frame, part("flange"), ((0, -0.1, 0), (0.2, 0.1, 0.1)))
    assert error_of("flange", copy.T_frame_part, lying(0.1, 0)) < 0.0025
    assert snugfit.locate(frame, part("flange"), ((5, 5, 0), (6, 6, 1))) == []


def test_without_a_pose_the_answer_is_in_the_cameras_frame():
    camera = INDUSTRIAL.camera(distortion=[0.1, -0.05, 0.001, 0.001])
    seen = scene_of((MESHES["bracket"], pose := lying(0.2, 0.15, 0, (0, 0, 50))), camera=camera)
    frame = snugfit.Frame(seen.depth, snugfit.Camera(camera.width, camera.height, camera.K, camera.distortion))
    (copy,) = confident(snugfit.locate(frame, part("bracket")))
    assert error_of("bracket", camera.T_world_camera @ copy.T_frame_part, pose) < 0.0012
    assert copy.grasp.approach[2] > 0.9


def test_several_views_find_each_copy_once():
    heap, _ = heaped("bracket")
    frames = [render(heap.mesh(), INDUSTRIAL, INDUSTRIAL.camera(tilt)) for tilt in (-25, 25)]
    alone, both = (confident(snugfit.locate(views, part("bracket"), BIN.box)) for views in (frames[0], frames))
    found = [copy_at("bracket", copy.T_frame_part, heap.poses) for copy in both]
    assert None not in found and len(set(found)) == len(found) >= len(alone) > 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda frame: snugfit.locate(frame, "part.stl"), "read_part"),
        (lambda frame: snugfit.locate(frame, part("brick"), gripper="fingers"), "Suction or"),
        (lambda frame: snugfit.Fingers(opening=50), "in metres"),
        (lambda frame: replace(snugfit.Suction(), diameter=0), "in metres"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(snugfit.InputError, match=message):
        call(heaped("brick")[1])


@needs_data
def test_the_cat_is_found_on_a_real_cluttered_table_and_on_no_other():
    folder, other = DATA / "real" / "linemod-cat", DATA / "real" / "no-kit" / "osd-learn33"
    cat, truth = snugfit.read_part(folder / "model.ply", 1), np.loadtxt(folder / "T_camera_model.txt")
    copy, *others = snugfit.locate(snugfit.read_frame(folder / "depth.png", folder / "camera.json"), cat)
    assert confident(others) == []
    error = invert(truth) @ copy.T_frame_part
    assert np.linalg.norm(error[:3, 3]) < 0.01 and np.degrees(rotation_angle(error)) < 7
    assert confident(snugfit.locate(snugfit.read_frame(other / "depth.png", other / "camera.json"), cat)) == []
