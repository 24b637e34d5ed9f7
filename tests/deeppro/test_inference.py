import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from pair_sets import write_meshes
from scans import lump, off, pair, random_pose
from scipy.spatial.distance import cdist, pdist

import snugfit
from snugfit import InputError, Scan
from snugfit.datasets.pair_sets import read_cases
from snugfit.datasets.pairs import Selection
from snugfit.deeppro.clouds import RADIUS, even_points, framed
from snugfit.deeppro.inference import SHIPPED
from snugfit.evaluation.metrics import rotation_error
from snugfit.evaluation.registration import evaluate, own_method, summarise
from snugfit.geometry.poses import apply, invert


def test_even_points_cover_a_surface_whatever_its_density():
    sheet = np.random.default_rng(0).random((6000, 3)) ** [1.3, 1, 1] * [1, 1, 0]
    few = even_points(sheet + 1e7, 100) - 1e7
    assert cdist(sheet, few).min(1).max() < 0.2 and pdist(few).min() > 0.04 and np.abs(few[:, 2]).max() < 1e-6


def test_even_points_pass_over_flying_pixels():
    rng = np.random.default_rng(0)
    cloud = np.vstack([rng.random((3000, 3)) * [1, 1, 0], rng.random((40, 3)) + np.array([0, 0, 0.2])])
    assert (even_points(cloud, 256)[:, 2] > 0.1).sum() <= 1


@pytest.mark.parametrize("distinct", [1, 30])
def test_too_few_points_are_repeated(distinct):
    cloud = np.tile(lump(1, distinct), (2, 1))
    few = even_points(cloud, 256)
    assert few.shape == (256, 3) and cdist(few, cloud).min(1).max() < 1e-7 and cdist(few, cloud).min(0).max() < 1e-7


def test_framing_forgets_a_shared_turn_and_the_unit():
    a, b, T = lump(1, 200)[None], lump(2, 200)[None], random_pose(0)
    shown, again = framed(a, b), framed(1000 * apply(T, a), 1000 * apply(T, b) + 5)
    assert np.allclose(shown.source, again.source, atol=1e-5) and np.allclose(shown.target, again.target, atol=1e-5)
    assert np.square([shown.source, shown.target]).sum(-1).mean() == pytest.approx(RADIUS**2)
    assert np.allclose(apply(shown.from_source[0], a), shown.source, atol=1e-6)
    assert np.allclose(shown.outwards(shown.inwards(T[None])), T)


def test_the_shipped_model_registers_shapes_that_it_never_saw():
    for shape in range(1, 7):
        source, target, truth = pair(shape, 40)
        result = snugfit.register(source, target, "deeppro")
        assert result.verdict == "confident" and off(result.T_target_source, truth, source.points) < 0.001


def test_the_shipped_network_is_close_without_refinement(tmp_path):
    cases = read_cases(write_meshes(tmp_path), Selection(protocol="renoised"))
    assert 0.5 < summarise(evaluate(cases, own_method("deeppro", refine=False)).scores)["median_rotation_deg"] < 5


def test_the_answer_follows_a_change_of_frame_and_unit():
    source, target, _ = pair()
    T = random_pose(3, reach=1e4)
    moved = [Scan(apply(T, 1000 * scan.points), T[:3, 3]) for scan in (source, target)]
    first, second = (snugfit.register(*scans, "deeppro", refine=False) for scans in ((source, target), moved))
    assert rotation_error(invert(T) @ second.T_target_source @ T, first.T_target_source) < 1e-3


def test_a_turn_beyond_its_training_is_never_confidently_wrong():
    source, target, truth = pair()
    for seed in range(8):
        T = random_pose(seed)
        result = snugfit.register(source, Scan(apply(T, target.points), T[:3, 3]), "deeppro")
        assert result.verdict != "confident" or off(result.T_target_source, T @ truth, source.points) < 0.001


def test_registering_needs_no_torch():
    code = """if True:
        import sys
        import numpy, snugfit
        cloud = numpy.random.default_rng(0).random((500, 3)) ** 2
        assert snugfit.register(cloud, cloud, "deeppro").rmse < 0.1 and "torch" not in sys.modules"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_shipped_model_is_small_and_a_mismatched_copy_is_refused(tmp_path):
    assert sum(file.stat().st_size for file in SHIPPED.iterdir()) < 8e6
    manifest = shutil.copytree(SHIPPED, tmp_path / "model") / "model.json"
    whole = json.loads(manifest.read_text())
    for name, value in (("points", 7), ("passes", 0), ("passes", "2")):
        manifest.write_text(json.dumps(whole | {"settings": whole["settings"] | {name: value}}))
        with pytest.raises(InputError, match=name):
            snugfit.register(*pair()[:2], model=tmp_path / "model")
