"""Whatever is done to a file's bytes, reading it gives a result or an InputError."""

import json

import cv2
import numpy as np
import pytest

import snugfit
from snugfit.sensing.camera_files import read_matrix

POINTS = np.random.default_rng(0).normal(size=(40, 3))
K = [[600.0, 0, 32], [0, 600, 24], [0, 0, 1]]
CAMERA = snugfit.Camera(64, 48, K)
TEXTS = {
    "camera.json": json.dumps({"width": 64, "height": 48, "K": K, "distortion": [0.1, 0, 0, 0], "depth_scale": 0.001}),
    "camera.yaml": f"# Top\n%YAML:1.0\n---\nimage_width: 64\ncamera_matrix:\n  data: {np.ravel(K).tolist()}\n",
    "camera.txt": "600 0 32\n0 600 24\n0 0 1\n",
    "pose.txt": "1 0 0 0.1\n0 1 0 0\n0 0 1 0\n0 0 0 1\n",
    "sheet.csv": "Scan\nn;x (mm);y (mm);z (mm)\n" + "".join(f"{i};1,{i};2,5;-3\n" for i in range(9)),
    "mesh.off": "OFF4 2 0\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n3 0 1 2\n3 0 1 3\n",
    "mesh.obj": "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 2 3\nf 1 2 4\n",
    "counted.pts": "3\n1 2 3 9\n4 5 6 9\n7 8 9.5 9\n",
}
READERS = {
    "camera": lambda path: snugfit.read_camera(path, (64, 48)).K,
    "pose": lambda path: read_matrix(path, ("pose",)),
    "depth": lambda path: snugfit.read_frame(path, CAMERA, depth_scale=0.001).depth,
}
TOKENS = [b"nan", b"1e999", b"-", b"\n", b",", b"[", b"{", b"\0", b"\xff", b"9" * 12, b'"', b": "]


def damaged(data, rng):
    at, other = sorted(rng.integers(min(len(data), 300), size=2))
    token = TOKENS[rng.integers(len(TOKENS))]
    cuts = [data[:at], data[:at] + data[other:], data[:other] + data[at:], data[:at] + token + data[at + 1 :]]
    return cuts[min(rng.integers(6), 3)]


@pytest.mark.parametrize("name", [*TEXTS, "cloud.ply", "cloud.pcd", "cloud.npy", "cloud.xyz", "depth.png", "depth.tif"])
def test_only_input_errors_come_out(tmp_path, name):
    path, rng = tmp_path / name, np.random.default_rng(1)
    if name in TEXTS:
        path.write_text(TEXTS[name])
    elif path.stem == "depth":
        cv2.imwrite(str(path), np.full((48, 64), 700, np.uint16))
    else:
        snugfit.write_scan(snugfit.Scan(POINTS), path)
    read, data = READERS.get(path.stem, lambda path: snugfit.read_scan(path).points), path.read_bytes()
    assert np.isfinite(read(path)).all()
    refused = 0
    for _ in range(150):
        path.write_bytes(damaged(data, rng))
        try:
            assert np.isfinite(read(path)).all()
        except snugfit.InputError:
            refused += 1
    assert refused


def test_a_spoilt_first_row_is_not_taken_for_a_title(tmp_path):
    (path := tmp_path / "cloud.csv").write_text("x,y,z\nn/a,2,3\n4,5,6\n7,8,9\n")
    with pytest.raises(snugfit.InputError, match="line 2"):
        snugfit.read_scan(path)
