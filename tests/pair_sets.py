"""Small registration sets on disk, in each layout that snugfit reads."""

import json

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from snugfit import Camera, Scan, write_scan
from snugfit.datasets.solids import in_unit_ball
from snugfit.geometry.poses import frame_about, invert, rigid
from snugfit.synthetic.mesh import Mesh, grid_faces, join, table
from snugfit.synthetic.raycast import cast

LENS = Camera(160, 120, [[300, 0, 79.5], [0, 300, 59.5], [0, 0, 1]])


def knobbly(seed, knobs=20):
    """A closed mesh in the unit ball; an ellipsoid if it has no knobs."""
    rng = np.random.default_rng(seed)
    up, around = np.meshgrid(np.linspace(-np.pi / 2, np.pi / 2, 25), np.arange(40) * np.pi / 20, indexing="ij")
    outward = np.dstack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
    centres = Rotation.random(knobs + 1, random_state=rng).apply([1.0, 0, 0])[1:]
    reach = 1 + np.exp(14 * (outward @ centres.T - 1)) @ rng.uniform(-0.2, 0.6, knobs)
    vertices = outward * reach[..., None] * [1.3, 1.0, 0.7]
    return in_unit_ball(Mesh.of(vertices, grid_faces(np.ones(up.shape, bool), wrap=True)))


def write_meshes(folder, count=2):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(count):
        write_scan(Scan(knobbly(seed).vertices, faces=knobbly(seed).faces), folder / f"shape{seed}.ply")
    return folder


def standing(seed, x=0.0):
    mesh = knobbly(seed)
    return Mesh.of(0.06 * mesh.vertices, mesh.faces, body=seed), rigid(np.eye(3), [x, 0, 0.04])


def orbit(count):
    """T_world_camera, 20 degrees apart."""
    for towards in Rotation.from_euler("yz", [(-45, 70 + 20 * i) for i in range(count)], degrees=True).apply([1, 0, 0]):
        yield rigid(frame_about(-towards, np.cross([0, 0, 1], towards)), 0.6 * towards)


def write_depth(path, scene, T_world_camera, scale):
    depth, face = cast(scene, LENS, T_world_camera)
    cv2.imwrite(str(path), np.rint(depth / scale).astype(np.uint16))
    return scene.bodies[face]


def write_bop(root, images=3):
    """Objects 1 and 2 side by side, with depth in half millimetres."""
    scene, objects = root / "test" / "000007", {1: standing(1, -0.07), 2: standing(2, 0.07)}
    (scene / "depth").mkdir(parents=True)
    (root / "models").mkdir()
    for number, (mesh, _) in objects.items():
        write_scan(Scan(1000 * mesh.vertices, faces=mesh.faces), root / "models" / f"obj_{number:06}.ply")
    world, truth = join([table(), *(mesh.placed(T) for mesh, T in objects.values())]), {}
    for image, T_world_camera in enumerate(orbit(images)):
        write_depth(scene / "depth" / f"{image:06}.png", world, T_world_camera, 0.0005)
        poses = {number: invert(T_world_camera) @ T for number, (_, T) in objects.items()}
        truth[image] = [
            {"obj_id": number, "cam_R_m2c": T[:3, :3].ravel().tolist(), "cam_t_m2c": (1000 * T[:3, 3]).tolist()}
            for number, T in poses.items()
        ]
    lenses = {image: {"cam_K": LENS.K.ravel().tolist(), "depth_scale": 0.5} for image in truth}
    (scene / "scene_gt.json").write_text(json.dumps(truth))
    (scene / "scene_camera.json").write_text(json.dumps(lenses))
    (root / "camera.json").write_text(json.dumps({"width": LENS.width, "height": LENS.height}))
    return root


def write_sequence(folder, frames=4):
    """One object on a table. Gives the number of its pixels in each frame."""
    folder.mkdir(parents=True, exist_ok=True)
    mesh, T = standing(1)
    world, counts = join([table(), mesh.placed(T)]), []
    for number, T_world_camera in enumerate(orbit(frames)):
        counts.append((write_depth(folder / f"frame-{number:06}.depth.png", world, T_world_camera, 0.001) == 1).sum())
        np.savetxt(folder / f"frame-{number:06}.pose.txt", T_world_camera)
    (folder / "camera.json").write_text(json.dumps({"K": LENS.K.tolist(), "depth_scale": 0.001}))
    return counts


def damaged(data, rng):
    """Cut short, or with some bytes changed, dropped or repeated."""
    at, length = rng.integers(len(data)), rng.integers(1, 12)
    filler = bytes(rng.choice(list(b'0123456789-e.,"[]{} \n\xff'), length).tolist())
    return data[:at] + [b"", filler + data[at + length :], data[at + length :], data[at - length :]][rng.integers(4)]
