from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from snugfit.deeppro.losses import losses
from snugfit.deeppro.network import DeepPRO, EdgeConv, Prediction, RandomRotation, Rotations, nearest, opposite
from snugfit.deeppro.presets import PRESETS
from snugfit.deeppro.recipes import RECIPES


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_paper_preset_has_the_supplements_sizes():
    paper = PRESETS["paper"]
    assert (paper.points, paper.neighbours, paper.jitter_deg) == (512, 20, 5)
    assert DeepPRO(paper).encoder(torch.randn(1, 512, 3)).shape == (1, 512, 512)


def test_neighbours_match_all_distances():
    points = torch.randn(1, 60, 5)
    expected = np.sort(cdist(points[0], points[0]).argsort(1)[:, :7])
    assert np.array_equal(np.sort(nearest(points, 7)[0]), expected)


def test_edgeconv_matches_the_layer_applied_to_every_edge():
    layer, points = EdgeConv(3, 16).eval(), torch.randn(2, 40, 3, requires_grad=True)
    graph = nearest(points, 6)
    others, own = torch.stack([cloud[index] for cloud, index in zip(points, graph, strict=True)]), points[:, :, None]
    slow = layer.own.activate(layer.edge(others - own) + layer.own.linear(own)).amax(2)
    fast = layer(points, graph)
    assert torch.allclose(fast, slow, atol=1e-5)
    assert torch.allclose(*(torch.autograd.grad(y.square().sum(), points)[0] for y in (fast, slow)), atol=1e-4)
    with torch.no_grad():
        assert torch.allclose(layer(points, graph), slow, atol=1e-5)


def test_quaternions_are_scalar_first():
    turns = Rotation.random(20, random_state=0)
    quaternions = torch.tensor(np.roll(turns.as_quat(), 1, axis=1), dtype=torch.float32)
    assert np.allclose(Rotations()(quaternions), turns.as_matrix(), atol=1e-6)


def test_random_turns_reach_five_degrees_and_no_more():
    angles = np.degrees(Rotation.from_matrix(RandomRotation(5)(torch.zeros(500, 1, 3))).magnitude())
    assert 4.9 < angles.max() < 5.001


@pytest.mark.parametrize("preset", PRESETS)
def test_outputs_are_bounded_ordered_and_alike_in_both_directions(preset):
    network, (a, b) = DeepPRO(PRESETS[preset]).eval(), torch.randn(2, 2, 48, 3)
    forward, backward, order = network(a, b), network(b, a), torch.randperm(48)
    assert all(torch.allclose(x, opposite(y), atol=1e-5) for x, y in zip(forward, backward, strict=True))
    assert torch.allclose(network(a[:, order], b).points[:2], forward.points[:2, order], atol=1e-5)
    assert network(1e4 * a, b).points.abs().max() <= 1
    quaternion, _ = network.transform(1e3 * a, b)
    assert (quaternion[:, 0] >= 0).all() and torch.allclose(quaternion.norm(dim=1), torch.ones(2))


def test_a_perfect_answer_has_no_loss_through_the_random_rotation_layer():
    def oracle(clouds):
        others = opposite(clouds)
        fit = torch.linalg.lstsq(torch.nn.functional.pad(clouds, (0, 1), value=1), others).solution
        return Prediction(others, fit[:, :3].mT, fit[:, 3]), None

    network, source, T = DeepPRO(replace(PRESETS["small"], jitter_deg=40)), torch.randn(1, 30, 3), torch.eye(4)
    T[:3] = torch.tensor([[0, -1, 0, 0.5], [1, 0, 0, 0], [0, 0, 1, -0.2]])
    batch = {
        "source": source,
        "target": source @ T[:3, :3].T + T[:3, 3],
        "motions": torch.stack([T, T.inverse()])[None],
    }
    assert losses(network, batch)["loss"] > 1
    network._predict = oracle
    assert losses(network, batch)["loss"] < 1e-5


def test_the_schedules():
    linemod, large = RECIPES["linemod"], RECIPES["large"]
    assert [linemod.scale(epoch / 4000, 8) for epoch in (0, 1499, 1500, 2000, 3999)] == [1, 1, 0.5, 0.25, 1 / 32]
    rates = [large.rate * large.scale(epoch / 1000, 240) for epoch in (0, 2.5, 5, 199, 200, 999)]
    assert rates == pytest.approx([4e-6, 4.82e-4, 9.6e-4, 9.6e-4, 4.8e-4, 6e-5])
