"""Many views of one object into one cloud: confident pairs, then a pose graph."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve
from scipy.spatial.transform import Rotation

from snugfit.errors import InputError
from snugfit.geometry.poses import Array, Pose, apply, invert, rigid
from snugfit.registration.prepare import scattered, without_strays
from snugfit.registration.results import Registration
from snugfit.sensing.scan import Scan

MAX_VIEWS = 200
ENOUGH_LINKS = 8  # Two joined views with this many each are not compared.
AGREEMENT = 0.12  # Of a view's radius: links that put it further apart contradict each other.
PROXIES = 40  # Points that stand for a view.


@dataclass(frozen=True, eq=False)
class Fusion:
    scan: Scan = field(repr=False)  # All placed views, in the frame of the first of them.
    poses: list[Pose | None]  # T_fused_view, or None for a view that fits nowhere.
    reasons: list[str]  # One for each view.


@dataclass(frozen=True, eq=False)
class _Link:
    source: int
    target: int
    T_target_source: Pose
    weight: float

    def reversed(self) -> "_Link":
        return _Link(self.target, self.source, invert(self.T_target_source), self.weight)


def fuse_views(scans: list[Scan], register: Callable[[Scan, Scan], Registration]) -> Fusion:
    if not 2 <= len(scans) <= MAX_VIEWS:
        raise InputError(f"fusing takes 2 to {MAX_VIEWS} views, not {len(scans)}")
    clouds = [without_strays(scan, f"view at index {index}") for index, scan in enumerate(scans)]
    proxies = [cloud[scattered(len(cloud), PROXIES)] for cloud in clouds]
    links = _link(scans, register)
    poses = _grow(links, proxies)
    placed = [link for link in links if link.source in poses and link.target in poses]
    kept = [k for k in placed if _agree(poses[k.source], poses[k.target] @ k.T_target_source, proxies[k.source])]
    poses = _relax(poses, kept, proxies)
    T_fused_graph = invert(poses[min(poses)])
    final = [T_fused_graph @ poses[view] if view in poses else None for view in range(len(scans))]
    final[min(poses)] = np.eye(4)
    points = np.vstack([apply(T, scan.points) for T, scan in zip(final, scans, strict=True) if T is not None])
    return Fusion(Scan(points), final, [_reason(view, view in poses, links, kept) for view in range(len(scans))])


def _reason(view: int, placed: bool, links: list[_Link], kept: list[_Link]) -> str:
    count = sum(view in (link.source, link.target) for link in (kept if placed else links))
    if placed:
        return f"it agrees with {count} other view{'s' * (count != 1)}"
    return "its matches contradict each other, or join only views left out" if count else "it matches no other view"


def _link(scans: list[Scan], register: Callable[[Scan, Scan], Registration]) -> list[_Link]:
    """Views that are near each other in the list are tried first, since they often are near in space."""
    links, counts, group = [], np.zeros(len(scans)), np.arange(len(scans))
    for gap in range(1, len(scans)):
        for a, b in zip(range(len(scans)), range(gap, len(scans)), strict=False):
            if group[a] == group[b] and min(counts[a], counts[b]) >= ENOUGH_LINKS:
                continue
            try:
                result = register(scans[a], scans[b])
            except InputError as error:
                raise InputError(f"views at index {a} (source) and {b} (target): {error}") from error
            if result.verdict == "confident":
                links.append(_Link(a, b, result.T_target_source, result.source_overlap * result.target_overlap))
                counts[[a, b]] += 1
                group[group == group[b]] = group[a]
    return links


def _agree(one: Pose, other: Pose, points: Array) -> bool:
    off = np.linalg.norm(apply(one, points) - apply(other, points), axis=1).mean()
    return bool(off < AGREEMENT * np.linalg.norm(points.std(0)))


def _grow(links: list[_Link], proxies: list[Array]) -> dict[int, Pose]:
    """From the best-linked view of the largest group, add the view whose links most agree on where it goes."""
    ends = np.array([(link.source, link.target) for link in links], int).reshape(-1, 2)
    graph = sparse.coo_array(([link.weight for link in links], ends.T), (len(proxies),) * 2)
    groups = connected_components(graph, directed=False)[1]
    largest = groups == np.bincount(groups).argmax()
    view, pose = int(((graph + graph.T).sum(0) * largest).argmax()), np.eye(4)
    poses: dict[int, Pose] = {}
    claims: dict[int, list[tuple[Pose, float]]] = {}
    leads: dict[int, tuple[float, Pose]] = {}
    directed = links + [link.reversed() for link in links]
    while True:
        poses[view] = pose
        leads.pop(view, None)
        for link in (link for link in directed if link.target == view and link.source not in poses):
            own, points = claims.setdefault(link.source, []), proxies[link.source]
            own.append((pose @ link.T_target_source, link.weight))
            votes = [sum(weight if _agree(T, other, points) else -2 * weight for other, weight in own) for T, _ in own]
            leads[link.source] = max(votes), own[int(np.argmax(votes))][0]
        if max((lead for lead, _ in leads.values()), default=0) <= 0:
            return poses
        view = max(leads, key=lambda candidate: leads[candidate][0])
        pose = leads[view][1]


def _relax(poses: dict[int, Pose], links: list[_Link], proxies: list[Array]) -> dict[int, Pose]:
    """Gauss-Newton on all poses at once, which spreads the error that a loop of links gathers."""
    index, first = {view: 6 * i for i, view in enumerate(poses)}, next(iter(poses))
    centre, radius = proxies[first].mean(0), np.linalg.norm(proxies[first].std(0))
    for _ in range(3 if links else 0):
        matrix, vector = 1e-6 * np.eye(6 * len(poses)), np.zeros(6 * len(poses))
        for link in links:
            here = (apply(poses[link.source], proxies[link.source]) - centre) / radius
            there = (apply(poses[link.target] @ link.T_target_source, proxies[link.source]) - centre) / radius
            block = np.concatenate([np.cross(here[:, None], np.eye(3)), np.tile(np.eye(3), (len(here), 1, 1))], 2)
            jacobian = np.concatenate([block, -block], 2).reshape(-1, 12)
            unknowns = (np.array([[index[link.source]], [index[link.target]]]) + np.arange(6)).ravel()
            matrix[np.ix_(unknowns, unknowns)] += link.weight * jacobian.T @ jacobian
            vector[unknowns] += link.weight * jacobian.T @ (there - here).ravel()
        steps = spsolve(sparse.csc_array(matrix), vector).reshape(-1, 6)
        turns = Rotation.from_rotvec(steps[:, :3]).as_matrix()
        moves = (rigid(R, centre - R @ centre + radius * step[3:]) for R, step in zip(turns, steps, strict=True))
        poses = {view: move @ pose for (view, pose), move in zip(poses.items(), moves, strict=True)}
    return poses
