import math

import numpy as np
import pytest
import torch

from snugfit import InputError
from snugfit.form2fit import losses
from snugfit.form2fit.batches import heat_sample, matching_sample, stacked
from snugfit.form2fit.images import at
from snugfit.form2fit.inference import SHIPPED, as_input, load_networks
from snugfit.form2fit.network import Describer, make_network, sample
from snugfit.form2fit.presets import PRESETS, parse_settings
from snugfit.form2fit.trainer import read_network

PAPER, SMALL = PRESETS["paper"], PRESETS["small"]


def test_the_paper_preset_is_table_one():
    network = make_network("matching", PAPER)
    assert sum(parameter.numel() for parameter in network.parameters()) == 7_324_864
    assert network(torch.zeros(1, 2, 24, 16)).shape == (1, 64, 24, 16)


@pytest.mark.parametrize("preset", [PAPER, SMALL])
def test_no_pixel_is_sensed_beyond_the_reach(preset):
    torch.manual_seed(0)
    network = make_network("place", preset.changed({"widths": [8] * 7})).eval()
    for centre in range(80, 84):
        image = torch.rand(8, 2, 8, 168, requires_grad=True)
        network(image)[:, 0, 4, centre].sum().backward()
        assert preset.reach / 2 < (image.grad.abs().sum((0, 1, 2)).nonzero() - centre).abs().max() <= preset.reach


def test_sampled_descriptors_are_the_full_size_ones():
    network, image = make_network("matching", SMALL).eval(), torch.rand(1, 2, 16, 24)
    x, y = torch.tensor([0, 5, 23]), torch.tensor([0, 12, 15])
    sampled = sample(network.coarse(image), torch.stack([x, y], 1)[None].float())
    assert torch.allclose(sampled[0], network(image)[0, :, y, x].T, atol=1e-5)


def test_heatmap_losses_by_hand():
    # Heats of 3/4 on a positive, 1/2 on a negative, and a third pixel that passes no gradient.
    logits, labels, weights = torch.tensor([[math.log(3), 0, 9], [1, 0, 0], [1, 1, 0]])
    entropy, dice = (math.log(4 / 3) + math.log(2)) / 2, 1 - (2 * 0.75 + 1) / (0.75**2 + 0.5**2 + 1 + 1)
    assert losses.cross_entropy(logits, labels, weights) == pytest.approx(entropy)
    assert losses.dice(logits, labels, weights) == pytest.approx(dice)
    total = losses.label_losses(logits, {"labels": labels, "weights": weights}, PAPER)["loss"]
    assert total == pytest.approx(entropy + 5 * dice)


def test_contrastive_losses_by_hand():
    distances, counted = torch.tensor([2.0, 5, 9, 1]), torch.tensor([True, True, True, False])
    assert losses.match_loss(distances, counted) == pytest.approx((4 + 25 + 81) / 3)
    assert losses.non_match_loss(distances, counted, 8, hard_negatives=True) == pytest.approx((36 + 9) / 2)
    assert losses.non_match_loss(distances, counted, 8, hard_negatives=False) == pytest.approx((36 + 9) / 3)


@pytest.mark.parametrize("preset", [PAPER, PAPER.changed({"views": 4}), SMALL.changed({"variety": 1})])
def test_matches_lie_in_the_pocket_at_the_parts_own_turn(lessons, preset):
    rng = np.random.default_rng(0)
    for example in lessons.examples:
        made = matching_sample(example, 128, preset, rng)
        heights, matched = made["images"][..., 1].astype(float), made["matched"]
        assert len(heights) == preset.views + max(preset.mosaics, 1) and matched.mean() >= 0.25
        per_image = made["anchors"].shape[1]
        for start in np.flatnonzero(matched.reshape(-1, 32).all(1)) * 32:
            view, tile = made["turns"][start].argmin(), np.s_[start : start + 32]
            on_part, in_kit = made["anchors"].reshape(-1, 2)[tile], made["pool"][view, tile]
            assert np.median(at(heights[preset.views + start // per_image], on_part)) > 0.2
            assert np.median(at(heights[view], in_kit)) < 0.7 * np.median(heights[view][heights[view] > 0.1])
            a, b = ((points - points.mean(0)) @ [1, 1j] for points in (on_part, in_kit))
            assert abs(np.degrees(np.angle((a * b.conj()).sum()))) <= 9.01


def test_a_pull_is_a_disc_and_augmentation_keeps_the_kit_in_view(lessons):
    marks, rng = lessons.place(strict_order=True)[-1], np.random.default_rng(0)
    for _ in range(10):
        made = heat_sample(marks, 128, PAPER, rng)
        assert made["labels"].sum() == 113 and made["weights"][made["labels"] > 0].all()
        assert made["images"].astype(float).sum() == pytest.approx(marks.sight.cut(True).sum(), rel=0.01)


def test_the_shipped_matching_network_scores_far_better_than_a_new_one(lessons):
    made = stacked([matching_sample(lessons.examples[-1], 128, SMALL, np.random.default_rng(0))])
    batch = {name: torch.from_numpy(value) for name, value in made.items()}
    trained, new = read_network("matching", SHIPPED).eval(), make_network("matching", SMALL).eval()
    assert (
        losses.matching_losses(trained, batch, SMALL)["hits"]
        > 0.6
        > 0.2
        > losses.matching_losses(new, batch, SMALL)["hits"]
    )


def test_the_shipped_onnx_agrees_with_the_shipped_weights(lessons):
    image, pixels = as_input(lessons.examples[0].sight.cut(True)[:96, -104:]), np.float32([[[3.5, 70.2], [50, 50]]])
    model = load_networks().model
    with torch.no_grad():
        for name in ("suction", "place"):
            expected = read_network(name, SHIPPED).eval()(torch.from_numpy(image))
            assert np.allclose(model.run(name, image)[0], expected, atol=2e-3)
        expected = Describer(read_network("matching", SHIPPED).eval())(*map(torch.from_numpy, (image, pixels)))
    assert np.allclose(model.run("matching", image, pixels)[0], expected, atol=2e-3)


@pytest.mark.parametrize(
    "text",
    ["margin", "margin=-1", "margin=NaN", "margn=5", "rotations=2.5", "widths=[8]", "crop=50", "anneal=1", "pixel=2"],
)
def test_refuses_a_bad_setting(text):
    with pytest.raises(InputError):
        SMALL.changed(parse_settings([text]))
