import json

import cv2
import numpy as np
import pytest
from support import DATA, needs_data

import snugfit
from snugfit.geometry.poses import apply, planar
from snugfit.synthetic import shapes
from snugfit.synthetic.bench import Bench
from snugfit.synthetic.render import INDUSTRIAL, render

K = [[500, 0, 32], [0, 510, 24], [0, 0, 1]]
DISTORTION = [-0.2, 0.05, 0.001, 0.002, 0.01]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("camera.json", "\ufeff" + json.dumps({"width": 64, "height": 48, "K": K})),
        ("open3d.json", '{"width": 64, "height": 48, "intrinsic_matrix": [500, 0, 0, 0, 510, 0, 32, 24, 1]}'),
        ("echo.yaml", "width: 64\nheight: 48\nk: [500, 0, 32, 0, 510, 24, 0, 0, 1]\n---\n"),
        ("k.txt", "# K\r\n5e2 0 32\r\n0 510 24\r\n0 0 1\r\n"),
        ("k.csv", "500,0;0;32\n0;510,0;24\n0;0;1"),
    ],
)
def test_camera_files(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert np.array_equal(snugfit.read_camera(tmp_path / name, (64, 48)).K, K)


def test_a_file_written_by_opencv(tmp_path):
    storage = cv2.FileStorage(str(tmp_path / "c.yml"), cv2.FILE_STORAGE_WRITE)
    storage.write("camera_matrix", np.array(K, float))
    storage.write("distortion_coefficients", np.array([DISTORTION]))
    storage.release()
    camera = snugfit.read_camera(tmp_path / "c.yml", (64, 48))
    assert np.allclose(camera.K, K) and np.allclose(camera.distortion, DISTORTION)


def test_rays_invert_projection_and_points_give_their_camera_back():
    camera = INDUSTRIAL.camera(distortion=DISTORTION)
    xyz = np.dstack([camera.rays, np.ones((768, 1024))])
    pixels = np.random.default_rng(0).integers([1024, 768], size=(200, 2))
    for lens in (camera, snugfit.Frame.from_points(xyz).camera):
        assert np.abs(lens.project(xyz[pixels[:, 1], pixels[:, 0]]) - pixels).max() < 0.05


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("d.png", np.full((48, 64), 750, np.uint16)),
        ("d.tiff", np.full((48, 64), 0.75, np.float32)),
        ("d.npy", np.full((48, 64), 750, np.int32)),
        ("d.npy", np.full((48, 64), 750.0)),
        ("d.npy", np.full((48, 64, 1), 0.75, np.float16)),
    ],
)
def test_depth_files(tmp_path, name, image):
    (tmp_path / "c.json").write_text(json.dumps({"width": 64, "height": 48, "K": K, "depth_scale": 0.001}))
    (np.save if name.endswith("npy") else cv2.imwrite)(str(tmp_path / name), image)
    assert np.allclose(snugfit.read_frame(tmp_path / name, tmp_path / "c.json").depth, 0.75)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32, np.float64])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_intensity_becomes_gray_and_holes_become_zero(dtype, channels):
    depth = np.ones((48, 64))
    depth[0, :4] = np.nan, np.inf, -np.inf, -1
    frame = snugfit.Frame(depth, snugfit.Camera(64, 48, K), np.full((48, 64, channels), 100, dtype))
    assert frame.intensity.shape == (48, 64) and np.allclose(frame.intensity, 100)
    assert frame.depth[0, :5].tolist() == [0, 0, 0, 0, 1] and np.isnan(depth[0, 0])


def test_a_heightmap_stands_a_tall_block_upright_under_a_tilted_camera():
    bench = Bench()
    bench.add(shapes.rectangle(0.06, 0.04, 0.04), planar(0.1, -0.05, 0))
    view = snugfit.heightmap(render(bench, camera=INDUSTRIAL.camera(25)))
    top = view.heights > 0.03
    places = apply(view.T_frame_table, np.column_stack([view.xy(top), view.heights[top]]))
    assert np.allclose(np.median(places, axis=0), [0.1, -0.05, 0.04], atol=0.001)
    assert top.sum() * view.cell**2 == pytest.approx(0.06 * 0.04, rel=0.06)
    assert np.median(view.intensity[top]) > 2 * np.median(view.intensity[view.seen])


@needs_data
def test_sample_files_read_as_independent_readers_say():
    for name, expected in json.loads((DATA / "formats" / "expected.json").read_text()).items():
        if name.startswith("intrinsics"):
            found = snugfit.read_camera(DATA / "formats" / name, (640, 480)).K[[0, 1, 0, 1], [0, 1, 2, 2]]
            assert np.allclose(found, [expected[key] for key in ("fx", "fy", "cx", "cy")]), name
        elif name.startswith("depth"):
            depth = snugfit.read_frame(DATA / "formats" / name, snugfit.Camera(640, 480, K), depth_scale=1).depth
            found = [np.count_nonzero(depth), depth[depth > 0].min(), depth.max()]
            assert found == [expected["nonzero"], expected["min_nonzero"], expected["max"]], name
