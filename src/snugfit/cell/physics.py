"""A released part falls, and settles or jams, in MuJoCo. What lies around it stays where it is."""

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from snugfit.geometry.poses import Array, Pose, apply, rigid
from snugfit.synthetic.kits import MOULD_CELL, Kit, Mould
from snugfit.synthetic.solids import RELIEF_CELL, Solid
from snugfit.synthetic.world import World

TIMESTEP = 0.0005
LONGEST = 1.5  # Seconds that a part is given to come to rest.
BURST = 40  # Steps between two tests for rest.
AT_REST = 2e-5  # No point of a part at rest moves this far in one burst.
FRICTION = 1.0  # High, so that a part left on a rim does not slide in by luck.
FASTEST = 0.06  # Metres a second, over a kit. A faster part sinks into the joints between pieces, which kick it aside.
STRAY = 0.02  # Things further than this from the released part are left out of the model.
FOOT_RADIUS, FOOT_SPACING = 0.001, 0.008
SOLID, MOULD = 1, 2  # Contact groups: convex pieces meet each other, and feet meet moulded floors.


def settle(world: World, solid: Solid, T_world_part: Pose) -> Pose:
    """Where a part that is not in `world` comes to rest when it is let go at this pose."""
    model = _model(world, solid, T_world_part)
    data, T = mujoco.MjData(model), T_world_part
    corners = np.vstack(solid.pieces)
    for _ in range(round(LONGEST / (TIMESTEP * BURST))):
        mujoco.mj_step(model, data, BURST)
        before, T = T, rigid(Rotation.from_quat(np.roll(data.qpos[3:], -1)).as_matrix(), data.qpos[:3])
        if np.abs(apply(T, corners) - apply(before, corners)).max() < AT_REST:
            break
    return T


def _model(world: World, solid: Solid, T_world_part: Pose) -> mujoco.MjModel:
    """MuJoCo collides a mesh as its convex hull, so all shapes come as convex pieces or height fields."""
    spec = mujoco.MjSpec()
    spec.option.timestep = TIMESTEP
    # With elliptic cones, a part that lands on the joint between two pieces is sometimes thrown across the table.
    spec.option.cone = mujoco.mjtCone.mjCONE_PYRAMIDAL
    spec.default.geom.friction, spec.default.geom.solref = [FRICTION, 0, 0], [3 * TIMESTEP, 1]
    spec.default.geom.solimp = [0.98, 0.999, 0.0002, 0.5, 2]
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    body = spec.worldbody.add_body(**_pose(T_world_part))
    body.add_freejoint()
    for piece in solid.pieces:
        _add_piece(spec, body, piece)
    covered = solid.mesh.placed(T_world_part).vertices[:, :2]
    low, high = covered.min(0) - STRAY, covered.max(0) + STRAY

    def near(points: Array) -> bool:
        return bool((points[:, :2].max(0) > low).all() and (points[:, :2].min(0) < high).all())

    things: list[tuple[Kit | Solid, Pose]] = [(other, T) for _, other, T in world.present()]
    things += zip(world.kits, world.T_world_kits, strict=True)
    for thing, T in things:
        if near(apply(T, np.insert(np.array(thing.area.envelope.exterior.coords), 2, 0, axis=1))):
            for piece in filter(near, (apply(T, piece) for piece in thing.pieces)):
                _add_piece(spec, spec.worldbody, piece)
    for number, (_, slot) in enumerate(world.slots):
        T_world_seat = world.T_world_seat(number)
        if slot.mould and near(apply(T_world_seat, slot.solid.mesh.vertices)):
            _add_mould(spec, slot.mould, T_world_seat)
    for foot in _feet(solid) if spec.hfields else []:
        body.add_geom(size=[FOOT_RADIUS, 0, 0], pos=foot, mass=0, contype=MOULD, conaffinity=MOULD)
    model = spec.compile()
    if len(spec.worldbody.geoms) > 1:
        model.dof_damping[:3] = -model.body_mass[1] * model.opt.gravity[2] / FASTEST
    return model


def _pose(T: Pose) -> dict[str, Array]:
    return {"pos": T[:3, 3], "quat": np.roll(Rotation.from_matrix(T[:3, :3]).as_quat(), 1)}


def _add_piece(spec: mujoco.MjSpec, body: mujoco.MjsBody, corners: Array) -> None:
    centre = corners.mean(0)
    if np.linalg.svd(corners - centre, compute_uv=False)[2] > 2e-5:  # A thinner sliver has no hull.
        mesh = spec.add_mesh(name=f"piece {len(spec.meshes)}", uservert=(corners - centre).ravel())
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=mesh.name, pos=centre, contype=SOLID, conaffinity=SOLID)


def _add_mould(spec: mujoco.MjSpec, mould: Mould, T_world_seat: Pose) -> None:
    """Beside its pocket the field drops to the table, so that it fills no neighbour."""
    base = -T_world_seat[2, 3]
    heights, half = np.where(mould.inside, mould.heights, base), MOULD_CELL * (np.array(mould.inside.shape) - 1) / 2
    field = spec.add_hfield(
        name=f"mould {len(spec.hfields)}",
        size=[half[1], half[0], np.ptp(heights), 0.001],
        nrow=heights.shape[0],
        ncol=heights.shape[1],
        userdata=heights.ravel(),
    )
    T = T_world_seat @ rigid(np.eye(3), [*(mould.origin + half[::-1]), base])
    kind = mujoco.mjtGeom.mjGEOM_HFIELD
    spec.worldbody.add_geom(type=kind, hfieldname=field.name, contype=MOULD, conaffinity=MOULD, **_pose(T))


def _feet(solid: Solid) -> Array:
    """Centres of small balls inside the part, each touching the lowest spot of one square of its underside."""
    under, side = np.nan_to_num(solid.relief.under, nan=np.inf), round(FOOT_SPACING / RELIEF_CELL)
    reach = round(FOOT_RADIUS / RELIEF_CELL)
    centres = np.full_like(under, -np.inf)
    for dy, dx in np.argwhere(np.ones((reach + 1, reach + 1))) * 2 - reach:
        if dx * dx + dy * dy <= reach * reach:
            rise = RELIEF_CELL * np.sqrt(reach * reach - dx * dx - dy * dy)
            centres = np.maximum(centres, np.roll(under, (dy, dx), (0, 1)) + rise)
    feet = []
    for row in range(0, len(under), side):
        for col in range(0, under.shape[1], side):
            square = centres[row : row + side, col : col + side]
            y, x = np.unravel_index(square.argmin(), square.shape)
            feet.append([*(solid.relief.origin + RELIEF_CELL * np.array([col + x, row + y])), square[y, x]])
    return np.array([foot for foot in feet if np.isfinite(foot[2])])
