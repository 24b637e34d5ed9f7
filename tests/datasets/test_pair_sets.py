import contextlib
import json

import cv2
import numpy as np
import pytest
from pair_sets import damaged, knobbly, write_bop, write_meshes, write_sequence
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation
from support import DATA, needs_data

from snugfit import InputError
from snugfit.datasets.pair_sets import open_pairs, read_cases
from snugfit.datasets.pairs import Selection, write_pair_file
from snugfit.datasets.solids import is_symmetric, variant
from snugfit.geometry.poses import apply, rotation_angle

NATIVE = DATA / "native"


def cases(path, **options):
    return list(read_cases(path, Selection(**options)))


def groups(path, **options):
    return [group for shard in open_pairs(path, Selection(**options)) for group in shard()]


def gaps(case):
    """From each source point, moved by the truth, to the target."""
    return cKDTree(case.target.points).query(apply(case.truth, case.source.points[::3]))[0]


def test_camera_views_of_meshes_agree_and_grow_with_loose_masks(tmp_path):
    tight, loose = (cases(write_meshes(tmp_path, 4), loose_px=pixels) for pixels in (0, 3))
    assert {case.group for case in tight} == {f"shape{i}" for i in range(4)}
    assert all(np.quantile(gaps(case), 0.3) < 0.002 for case in tight)
    assert all(0 < rotation_angle(case.truth) <= np.radians(60) for case in tight)
    assert sum(len(case.target.points) for case in loose) > 1.03 * sum(len(case.target.points) for case in tight)
    assert np.array_equal(cases(tmp_path)[5].source.points, tight[5].source.points)


@pytest.mark.parametrize(
    ("protocol", "low", "high"), [("modelnet", 0, 1e-9), ("renoised", 0.01, 0.025), ("independent", 0.03, 0.1)]
)
def test_the_modelnet_protocols(tmp_path, protocol, low, high):
    for case in cases(write_meshes(tmp_path, 1), protocol=protocol):
        angles = Rotation.from_matrix(case.truth[:3, :3]).as_euler("zyx", degrees=True)
        assert len(case.source.points) == len(case.target.points) == 768
        assert ((angles >= 0) & (angles <= 45)).all() and (np.abs(case.truth[:3, 3]) <= 0.5).all()
        assert low <= np.median(gaps(case)) < high


def test_symmetry_rule_and_variants():
    assert is_symmetric(knobbly(0, knobs=0)) and not is_symmetric(knobbly(0))
    shapes = [variant([knobbly(0)], np.random.default_rng(seed)) for seed in range(10)]
    assert all(np.linalg.norm(shape.vertices, axis=1).max() == pytest.approx(1) for shape in shapes)
    assert len({len(shape.faces) for shape in shapes}) > 3


@pytest.mark.parametrize("render", [False, True])
def test_bop_views_lie_on_their_models(tmp_path, render):
    found = cases(write_bop(tmp_path), render=render)
    assert [case.group for case in found] == ["object1"] * 3 + ["object2"] * 3
    for case in found:
        assert np.median(cKDTree(case.points).query(case.source.points)[0]) < 0.004
        assert np.median(gaps(case)) < 0.003 and case.sightings[1].scene == 7


def test_bop_objects_can_be_left_out(tmp_path):
    write_bop(tmp_path)
    assert {case.group for case in cases(tmp_path, leave_out=(1,))} == {"object2"}
    assert {case.group for case in cases(tmp_path, only=(1,))} == {"object1"}
    with pytest.raises(InputError, match="no object 3, only 1, 2"):
        cases(tmp_path, leave_out=(3,))
    with pytest.raises(InputError, match="one of test"):
        cases(tmp_path, split="train")


def test_bop_masks_are_used_where_present(tmp_path):
    before = len(groups(write_bop(tmp_path))[1].views[0].points)
    assert len(groups(tmp_path, loose_px=2)[1].views[0].points) > 1.1 * before
    (masks := tmp_path / "test/000007/mask_visib").mkdir()
    cv2.imwrite(str(masks / "000000_000001.png"), np.pad(np.full((50, 40), 255, np.uint8), [(0, 70), (0, 120)]))
    assert len(groups(tmp_path)[1].views[0].points) == 2000


def test_a_sequence_is_cropped_by_a_found_or_a_stated_box(tmp_path):
    counts = write_sequence(tmp_path / "mug")
    (found,) = groups(tmp_path)
    assert found.name == "mug" and [len(view.points) for view in found.views] == pytest.approx(counts, rel=0.25)
    assert all(np.median(gaps(case)) < 0.002 for case in found.cases())
    (tmp_path / "mug/box.json").write_text(json.dumps({"centre": [0, 0, 0.102], "size": [0.2, 0.2, 0.2]}))
    assert [len(view.points) for view in groups(tmp_path)[0].views] == pytest.approx(counts, rel=0.02)


def write_fragments(root):
    """As published: the log in its own folder. Fragment 1 lies 1 m further along x than fragment 0."""
    points = np.random.default_rng(0).random((200, 3))
    for name in ("hall", "hall-evaluation"):
        (root / name).mkdir(parents=True)
    np.save(root / "hall/cloud_bin_0.npy", points)
    np.save(root / "hall/cloud_bin_1.npy", points + np.array([1, 0, 0]))
    (root / "hall-evaluation/gt.log").write_text("0\t1\t2\n1 0 0 -1\n0 1 0 0\n0 0 1 0\n0 0 0 1\n")
    return root


def test_a_log_entry_maps_the_second_fragment_into_the_first(tmp_path):
    (case,) = cases(write_fragments(tmp_path))
    assert case.name == "hall/1-0" and gaps(case).max() < 1e-9


def test_pair_files_keep_order_and_viewpoints(tmp_path):
    before = cases(write_bop(tmp_path / "bop"))
    write_pair_file(before, tmp_path / "pairs.npz")
    for old, new in zip(before, cases(tmp_path / "pairs.npz"), strict=True):
        assert np.array_equal(old.source.points, new.source.points) and np.allclose(old.truth, new.truth)
        assert not new.target.viewpoint.any()


def test_a_version_1_pair_file_is_read_and_a_newer_one_refused(tmp_path):
    arrays = {"pairs": [[4, 9]], "T_target_source": [np.eye(4)], "view4": np.eye(3), "view9": np.eye(3)}
    np.savez(tmp_path / "a.npz", version=1, **arrays)
    np.savez(tmp_path / "b.npz", version=2, **arrays)
    assert [case.name for case in cases(tmp_path / "a.npz")] == ["a/4-9"]
    with pytest.raises(InputError, match="newer"):
        cases(tmp_path / "b.npz")


def test_what_is_no_set_is_refused(tmp_path):
    for path, options, words in [
        (tmp_path / "nothing", {}, "does not exist"),
        (tmp_path, {}, "holds no meshes"),
        (tmp_path, {"render": True}, "not a BOP set"),
        (tmp_path, {"protocol": "laser"}, "one of camera"),
    ]:
        with pytest.raises(InputError, match=words):
            cases(path, **options)
    with pytest.raises(InputError, match="gives no pairs"):
        cases(write_bop(tmp_path), max_angle_deg=5)


@pytest.mark.parametrize(
    "name",
    [
        "bop/test/000007/scene_gt.json",
        "bop/test/000007/scene_camera.json",
        "rooms/hall-evaluation/gt.log",
        "mug/box.json",
        "mug/frame-000001.pose.txt",
        "pairs.npz",
    ],
)
def test_damaged_files_raise_only_input_errors(tmp_path, name):
    write_bop(tmp_path / "bop", 2)
    write_sequence(tmp_path / "mug", 2)
    (tmp_path / "mug/box.json").write_text(json.dumps({"centre": [0, 0, 0.1], "size": [0.2, 0.2, 0.2]}))
    write_pair_file(cases(write_fragments(tmp_path / "rooms")), tmp_path / "pairs.npz")
    whole, rng, read = (tmp_path / name).read_bytes(), np.random.default_rng(0), 0
    for _ in range(100):
        (tmp_path / name).write_bytes(damaged(whole, rng))
        with contextlib.suppress(InputError):
            read += all(np.isfinite(case.truth).all() for case in cases(tmp_path / name.split("/")[0]))
    assert read < 100


@needs_data
def test_real_linemod_depth_lies_on_its_models():
    seen = groups(NATIVE / "bop-lmo")
    assert len(seen) >= 5
    for group in seen:
        model = apply(group.sightings[0].T_camera_model, group.model)
        assert group.sightings[0].image == 3 and np.median(cKDTree(model).query(group.views[0].points)[0]) < 0.012


@needs_data
@pytest.mark.parametrize("masks", [True, False])
def test_real_kinect_sequence(tmp_path, masks):
    for file in (NATIVE / "kinect-bunny").iterdir():
        if masks or not file.name.startswith("mask"):
            (tmp_path / file.name).symlink_to(file)
    found = cases(tmp_path, depth_scale=0.001, max_angle_deg=40)
    assert len(found) == 12 and all(np.median(gaps(case)) < 0.003 for case in found)
    assert all(10_000 < len(case.source.points) < 26_000 for case in found)


@needs_data
def test_real_3dmatch_and_modelnet():
    (case,) = cases(NATIVE / "3dmatch")
    assert (gaps(case) < 0.05).mean() > 0.3
    found = groups(NATIVE / "modelnet40")
    assert [group.name for group in found] == ["airplane_0003", "bathtub_0001", "bed_0001"]
    assert all(len(view.points) == 768 for group in found for view in group.views)
