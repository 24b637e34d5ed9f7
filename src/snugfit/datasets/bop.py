"""Sets in the BOP format, such as Linemod. Their millimetres become metres."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from snugfit.datasets.meshes import KINECT, photograph, read_mesh
from snugfit.datasets.pairs import LEAST_POINTS, Group, Selection, Shard, Sighting, nearly_rigid, paired, widened
from snugfit.errors import InputError
from snugfit.files import reading
from snugfit.geometry.poses import Array, frame_about, rigid
from snugfit.sensing.camera import Camera
from snugfit.sensing.frame import Frame
from snugfit.sensing.images import read_image, to_metres
from snugfit.sensing.scan import Scan
from snugfit.synthetic.mesh import Mesh, join, table
from snugfit.synthetic.raycast import cast

MM = 0.001
HIDDEN = 0.015  # BOP's own tolerance: a surface this far in front of the model hides it.
LEAST_VISIBLE = 0.3  # Of the object's silhouette.
MODEL_POINTS = 2000

Seen = tuple[Sighting, Scan]


def bop_shards(root: Path, selection: Selection) -> list[Shard]:
    """One for each scene of the split."""
    scenes = sorted(file.parent for file in (root / selection.split).glob("*/scene_gt.json"))
    if not scenes:
        splits = ", ".join(sorted({file.parts[-3] for file in root.glob("*/*/scene_gt.json")}))
        raise InputError(f"{root} has no split {selection.split!r}: give --split one of {splits}")
    known = sorted({int(file.stem[4:]) for file in root.glob("models*/obj_*.ply") if file.stem[4:].isdecimal()})
    if not known:
        raise InputError(f"{root} has no models/obj_000001.ply or the like: unpack the set's models there")
    if unknown := set(selection.only + selection.leave_out) - set(known):
        raise InputError(f"{root} has no object {min(unknown)}, only {', '.join(map(str, known))}")
    return [partial(_scene_groups, root, scene, selection) for scene in scenes]


def _scene_groups(root: Path, scene: Path, selection: Selection) -> list[Group]:
    images = _read_truth(scene / "scene_gt.json")
    present = {sighting.object for sightings in images.values() for sighting in sightings}
    wanted = (present & set(selection.only or present)) - set(selection.leave_out)
    if not wanted:
        return []
    models = {number: _read_model(root, number) for number in (present if selection.render else wanted)}
    lenses, found = _read_lenses(scene / "scene_camera.json", images), defaultdict[int, list[Seen]](list)
    for image, sightings in images.items():
        for sighting, scan in _views(scene, sightings, lenses[image], models, wanted, selection) if sightings else ():
            found[sighting.object].append((sighting, scan))
    groups = []
    for number, seen in sorted(found.items()):
        places, scans = zip(*seen, strict=True)
        rng, vertices = np.random.default_rng([selection.seed, places[0].scene, number]), models[number].vertices
        poses = np.array([place.T_camera_model for place in places])
        pairs, truths = paired(poses, selection.per_view, selection.max_angle_deg, rng)
        labels, model = (
            [f"{place.scene}.{place.image}" for place in places],
            vertices[:: 1 + len(vertices) // MODEL_POINTS],
        )
        groups.append(Group(f"object{number}", scans, labels, pairs, truths, model, places))
    return groups


def _read_truth(path: Path) -> dict[int, list[Sighting]]:
    with reading(path, "BOP poses"):
        if not path.parent.name.isdecimal():
            raise InputError(f"{path.parent} must be named by its scene's number, such as 000002")
        scene, images = int(path.parent.name), {}
        for image, entries in json.loads(path.read_bytes()).items():
            poses = (
                rigid(np.reshape(entry["cam_R_m2c"], (3, 3)), MM * np.ravel(entry["cam_t_m2c"])) for entry in entries
            )
            images[int(image)] = [
                Sighting(scene, int(image), int(entry["obj_id"]), nearly_rigid(T, f"image {image}'s pose in {path}"))
                for entry, T in zip(entries, poses, strict=True)
            ]
        if any(min(sighting.image, sighting.object) < 0 for sightings in images.values() for sighting in sightings):
            raise InputError(f"{path} holds a negative image or object number")
        return images


def _read_lenses(path: Path, images: dict[int, Any]) -> dict[int, tuple[Array, float]]:
    """K and the depth scale of each image."""
    with reading(path, "BOP cameras"):
        stated = {int(image): entry for image, entry in json.loads(path.read_bytes()).items()}
        return {
            image: (np.reshape(stated[image]["cam_K"], (3, 3)), MM * float(stated[image]["depth_scale"]))
            for image in images
        }


def _read_model(root: Path, number: int) -> Mesh:
    files = [root / folder / f"obj_{number:06}.ply" for folder in ("models_eval", "models", "models_cad")]
    mesh = read_mesh(next((file for file in files if file.exists()), files[1]))
    return replace(mesh, vertices=MM * mesh.vertices)


def _views(
    scene: Path,
    sightings: list[Sighting],
    lens: tuple[Array, float],
    models: dict[int, Mesh],
    wanted: set[int],
    selection: Selection,
) -> Iterator[Seen]:
    """The wanted objects in one image. Twins are left out, since the format does not say which is which."""
    image, bodies = sightings[0].image, None
    if selection.render:
        camera, rng = Camera(*_image_size(scene.parents[1]), lens[0]), np.random.default_rng([selection.seed, image])
        depth, bodies = photograph(_staged(sightings, models), camera, KINECT, rng)
    elif file := next((path for kind in ("png", "tif") if (path := scene / f"depth/{image:06}.{kind}").exists()), None):
        depth = to_metres(read_image(file), lens[1], str(file))
        camera = Camera(depth.shape[1], depth.shape[0], lens[0])
    else:
        return
    if not (depth > 0).any():
        return
    frame, numbers = Frame(depth, camera), [sighting.object for sighting in sightings]
    for index, sighting in enumerate(sightings):
        if sighting.object not in wanted or numbers.count(sighting.object) > 1:
            continue
        alone = cast(models[sighting.object].placed(sighting.T_camera_model), camera, np.eye(4))[0]
        if bodies is not None:
            mask = bodies == index
        elif (stored := scene / f"mask_visib/{image:06}_{index:06}.png").exists():
            mask = np.atleast_3d(read_image(stored)).any(-1)
            if mask.shape != depth.shape:
                raise InputError(f"{stored} differs in size from its depth image")
        else:
            mask = (alone > 0) & (frame.depth > alone - HIDDEN)
        if np.count_nonzero(mask & (frame.depth > 0)) >= max(LEAST_POINTS, LEAST_VISIBLE * np.count_nonzero(alone)):
            yield sighting, frame.scan(widened(mask, selection.loose_px))


def _image_size(root: Path) -> tuple[int, int]:
    with reading(next(iter(sorted(root.glob("camera*.json"))), root / "camera.json"), "a BOP camera") as file:
        stated = json.loads(file.read_bytes())
        return stated["width"], stated["height"]


def _staged(sightings: list[Sighting], models: dict[int, Mesh]) -> Mesh:
    """The objects over a table, taking their models' z for up, as Linemod's are."""
    objects = [models[sighting.object].placed(sighting.T_camera_model, i) for i, sighting in enumerate(sightings)]
    up = np.median([sighting.T_camera_model[:3, 2] for sighting in sightings], axis=0) + 1e-9
    up /= np.linalg.norm(up)
    level = float(np.median([(mesh.vertices @ up).min() for mesh in objects]))
    return join([*objects, table().placed(rigid(frame_about(up, np.array([1.0, 0, 0])), level * up))])
