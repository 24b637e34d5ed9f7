import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from snugfit.geometry.poses import apply, invert, planar, rigid
from snugfit.sensing.camera import Camera
from snugfit.synthetic import shapes
from snugfit.synthetic.bench import Bench
from snugfit.synthetic.mesh import Mesh, table
from snugfit.synthetic.raycast import cast, skin
from snugfit.synthetic.render import CONSUMER, INDUSTRIAL, render


def nearest_hits(triangles, rays):
    """Every ray against every triangle, by solving for the depth and two barycentric weights."""
    a, b, c = triangles.transpose(1, 0, 2)
    columns = np.broadcast_arrays(rays[:, None], (a - b)[None], (a - c)[None])
    z, u, v = np.linalg.solve(np.stack(columns, -1), a[None, ..., None])[..., 0].transpose(2, 0, 1)
    return np.where((z > 0) & (u >= 0) & (v >= 0) & (u + v <= 1), z, np.inf).min(1)


@pytest.mark.parametrize("distortion", [None, [-0.25, 0.08, 0.003, -0.002, 0]])
def test_matches_brute_force_ray_casting_even_behind_the_eye(distortion):
    rng = np.random.default_rng(0)
    camera = Camera(64, 48, [[60, 0, 30], [0, 58, 25], [0, 0, 1]], distortion)
    triangles = rng.uniform([-1, -1, 1], [1, 1, 2], (40, 1, 3)) + rng.normal(0, 0.25, (40, 3, 3))
    triangles[0] = [[-3, 0.3, -1], [3, 0.3, -1], [0, 0.3, 3]]
    T = rigid(Rotation.random(random_state=1).as_matrix(), [5, -2, 1])
    depth, face = cast(Mesh.of(triangles, np.arange(120)).placed(T), camera, T)
    expected = nearest_hits(triangles, np.insert(camera.rays.reshape(-1, 2), 2, 1, axis=1).astype(float))
    assert (face == 0).any() and (face < 0).any()
    np.testing.assert_allclose(depth.ravel(), np.nan_to_num(expected, posinf=0), atol=1e-5)


def test_skin_gives_the_top_and_the_underside():
    bench = Bench()
    bench.add(shapes.rectangle(0.02, 0.01, 0.003), planar(0.1, 0, 0), base=0.002)
    over, under = (skin(bench.blocks[0].mesh(), np.array([0.085, 0]), 0.01, (2, 4), side)[0] for side in (1, -1))
    np.testing.assert_allclose(over, [[np.nan, 0.005, 0.005, np.nan], [np.nan] * 4], atol=1e-9)
    np.testing.assert_allclose(under[0], [np.nan, 0.002, 0.002, np.nan], atol=1e-9)


def test_a_shadow_falls_away_from_the_projector_and_has_its_length():
    bench = Bench()
    bench.add(shapes.rectangle(0.1, 0.1, 0.05), planar(0, 0, 0))
    frame = render(bench, camera=INDUSTRIAL.camera(0))
    x = np.flatnonzero((frame.depth[360:410] == 0).mean(0) > 0.9) - 511.5
    # The top's edge at x = -0.05 hides the table to -0.053 from the camera, and to -0.0676 from x = 0.25.
    assert (x.min(), x.max()) == pytest.approx((-0.0676 * 1100 / 0.9, -0.0529 * 1100 / 0.9), abs=1.5)


@pytest.mark.parametrize("sensor", [INDUSTRIAL, CONSUMER])
def test_depth_has_the_stated_noise_and_is_seeded(sensor):
    frame = render(table(), sensor, seed=3)
    points = apply(frame.T_world_camera, frame.scan().points)
    assert points[:, 2].std() == pytest.approx(np.hypot(sensor.noise, sensor.warp), rel=0.2)
    assert 0 < (frame.depth == 0).mean() < 0.005
    assert np.array_equal(frame.depth, render(table(), sensor, seed=3).depth)
    assert not np.array_equal(frame.depth, render(table(), sensor, seed=4).depth)


def test_a_print_is_dark_in_intensity_and_absent_from_depth():
    bench = Bench()
    bench.add(shapes.rectangle(0.06, 0.06), planar(0, 0, 0))
    bench.paint(shapes.rectangle(0.02, 0.02), planar(0.015, 0, 0), 0, 0.2)
    frame = render(bench, camera=INDUSTRIAL.camera(0))
    spots = apply(invert(frame.T_world_camera), np.array([[0.015, 0, 0.012], [-0.015, 0, 0.012]]))
    columns, rows = frame.camera.project(spots).astype(int).T
    assert frame.intensity[rows[0], columns[0]] < 0.4 * frame.intensity[rows[1], columns[1]]
    assert np.ptp(frame.depth[rows, columns]) < 0.001
