"""DeepPRO: an EdgeConv encoder, a conditional point generator and a transform network.

Tensors are (clouds, points, channels). The first half of the clouds are the sources and the second half the
targets, so both directions run as one batch, and `opposite` gives each cloud's partner.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from snugfit.deeppro.clouds import RADIUS
from snugfit.deeppro.presets import Preset, Widths
from snugfit.training.precision import mixed_precision

HEAD_WIDTH = 32  # Of attention.
MATCH_GAIN = 4.0  # Having no partner competes with a hundred likenesses, so its score must be able to grow faster.

# Row i gives the rotation matrix's entries as a quadratic form in a unit quaternion (w, x, y, z).
_QUADRATIC = (
    "+ww +xx -yy -zz", "+xy +xy -wz -wz", "+xz +xz +wy +wy",
    "+xy +xy +wz +wz", "+ww -xx +yy -zz", "+yz +yz -wx -wx",
    "+xz +xz -wy -wy", "+yz +yz +wx +wx", "+ww -xx -yy +zz",
)  # fmt: skip


class Prediction(NamedTuple):
    """For each cloud, in its partner's frame."""

    points: Tensor  # (2B, N, 3) where its points lie.
    rotation: Tensor  # (2B, 3, 3)
    translation: Tensor  # (2B, 3)


def opposite(values: Tensor) -> Tensor:
    return torch.cat(values.chunk(2)[::-1])


def nearest(features: Tensor, count: int) -> Tensor:
    """(B, N, count) indices of each point's nearest, itself included."""
    features = features.detach()
    closeness = features @ features.mT - 0.5 * features.square().sum(-1)[:, None]
    return closeness.topk(count, sorted=False).indices


def pooled(features: Tensor) -> Tensor:
    return torch.cat([features.amax(1), features.mean(1)], -1)


class Block(nn.Module):
    """Conv, batch norm, ReLU. A 1x1 convolution is a linear layer on the last axis."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs)

    def forward(self, features: Tensor) -> Tensor:
        return self.activate(self.linear(features.flatten(0, -2))).unflatten(0, features.shape[:-1])

    def activate(self, values: Tensor) -> Tensor:
        return self.norm(values.flatten(0, -2)).relu().view_as(values)


def blocks(inputs: int, widths: Widths) -> nn.Sequential:
    return nn.Sequential(*(Block(*sizes) for sizes in pairwise((inputs, *widths))))


class EdgeConv(nn.Module):
    """The most, over neighbours j, of A (x_j - x_i) + B x_i, with A applied once a point rather than once an edge."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.edge, self.own = nn.Linear(inputs, outputs, bias=False), Block(inputs, outputs)

    def forward(self, features: Tensor, neighbours: Tensor) -> Tensor:
        clouds, points, _ = neighbours.shape
        values = self.edge(features)
        rows = neighbours + points * torch.arange(clouds, device=features.device)[:, None, None]
        around = functional.embedding(rows, values.detach().flatten(0, 1))
        # Gathering the winners again keeps the tensor of all edges out of the backward pass.
        most = values.gather(1, neighbours.gather(2, around.max(2).indices)) if values.requires_grad else around.amax(2)
        return self.own.activate(most - values + self.own.linear(features))


class Attention(nn.Module):
    """A transformer layer, over a point's own cloud or its partner. Global features alone change with the crop."""

    def __init__(self, width: int, across: bool) -> None:
        super().__init__()
        self.across = across
        self.ask = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.answer = nn.Linear(width, width)
        self.digest = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, features: Tensor) -> Tensor:
        query, key, value = self.ask(features).unflatten(-1, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        if self.across:
            key, value = opposite(key), opposite(value)
        heard = functional.scaled_dot_product_attention(query, key, value)
        features = features + self.answer(heard.transpose(1, 2).flatten(2))
        return features + self.digest(features)


class Encoder(nn.Module):
    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self.neighbours, self.dynamic = preset.neighbours, preset.dynamic
        self.layers = nn.ModuleList(EdgeConv(*sizes) for sizes in pairwise((3, *preset.edges)))
        width = preset.compared or preset.features
        self.mix = Block(sum(preset.edges), width)
        self.attention = nn.Sequential(*(Attention(width, cloud == "other") for cloud in preset.attends))

    def forward(self, clouds: Tensor) -> Tensor:
        levels, graph = [clouds], nearest(clouds, self.neighbours)
        for index, layer in enumerate(self.layers):
            graph = nearest(levels[-1], self.neighbours) if index and self.dynamic else graph
            levels.append(layer(levels[-1], graph))
        return self.attention(self.mix(torch.cat(levels[1:], -1)))


class Matching(nn.Module):
    """Tells each point where its likes lie in the other cloud, so that the generator need not learn shapes by heart."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.describe = nn.Sequential(nn.LayerNorm(inputs), nn.Linear(inputs, inputs + 1))
        self.mix = Block(inputs + 16, outputs)

    def forward(self, features: Tensor, clouds: Tensor) -> tuple[Tensor, Tensor]:
        """The new features, and the log chances (2B, N, N + 1) of each partner, the last being that of none."""
        described, alone = self.describe(features).float().split([features.shape[-1], 1], -1)
        likeness = described @ opposite(described).mT / math.sqrt(features.shape[-1])
        matches = torch.cat([likeness, MATCH_GAIN * alone], -1).log_softmax(-1)
        here = functional.pad(clouds / RADIUS, (0, 1), value=1)
        there = matches[..., :-1].exp() @ opposite(here)
        # Pooled, these products are all that a weighted least-squares pose depends on.
        moments = (here[..., None] * there[..., None, :]).flatten(2)
        return self.mix(torch.cat([features, moments], -1)), matches


class Generator(nn.Module):
    """Where each point lies in the other cloud's frame, from its own features and both clouds' global ones."""

    def __init__(self, preset: Preset) -> None:
        super().__init__()
        first, *rest = preset.generator
        joined = (4 * preset.features, *preset.joint)[-1]
        self.joint = blocks(4 * preset.features, preset.joint)
        # A layer on the concatenation is the sum of one on each part, and the global part is the same for all points.
        self.local, self.shift = Block(preset.features, first), nn.Linear(joined, first, bias=False)
        self.gain = nn.Linear(joined, first) if preset.gated else None
        self.rest = nn.Sequential(*blocks(first, tuple(rest)), nn.Linear(preset.generator[-1], 3), nn.Tanh())

    def forward(self, features: Tensor) -> Tensor:
        whole = pooled(features)
        condition = self.joint(torch.cat([whole, opposite(whole)], -1))
        local = self.local.linear(features)
        if self.gain is not None:
            local = local * (1 + self.gain(condition))[:, None]
        return self.rest(self.local.activate(local + self.shift(condition)[:, None]))


class Transform(nn.Module):
    """The unit quaternion, scalar first and positive, and the translation that carry a cloud to its generated one."""

    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self.each, self.head = blocks(6, preset.transform), blocks(2 * preset.transform[-1], preset.head)
        self.last = nn.Linear(preset.head[-1], 7)
        with torch.no_grad():  # It starts near the identity.
            self.last.weight *= 0.1
            self.last.bias.zero_()

    def forward(self, generated: Tensor, clouds: Tensor) -> tuple[Tensor, Tensor]:
        with mixed_precision(self, clouds):
            features = self.head(pooled(self.each(torch.cat([generated, clouds], -1))))
        values = self.last(features.float())
        scalar, vector, translation = values.split([1, 3, 3], -1)
        return functional.normalize(torch.cat([scalar.sigmoid(), vector], -1), dim=-1), translation


class Rotations(nn.Module):
    """Unit quaternions as matrices, in one product: dozens of small operations would leave a GPU waiting."""

    form: Tensor

    def __init__(self) -> None:
        super().__init__()
        form = torch.zeros(4, 4, 9)
        for entry, terms in enumerate(_QUADRATIC):
            for term in terms.split():
                form["wxyz".index(term[1]), "wxyz".index(term[2]), entry] += float(f"{term[0]}1")
        self.register_buffer("form", form.flatten(0, 1), persistent=False)

    def forward(self, quaternions: Tensor) -> Tensor:
        products = (quaternions[:, :, None] * quaternions[:, None]).flatten(1)
        return (products[..., None] * self.form).sum(1).unflatten(1, (3, 3))


class RandomRotation(nn.Module):
    """For each cloud, a turn about a random axis by up to `most_deg`."""

    def __init__(self, most_deg: float) -> None:
        super().__init__()
        self.most, self.matrices = math.radians(most_deg), Rotations()

    def forward(self, clouds: Tensor) -> Tensor:
        axes = functional.normalize(torch.randn_like(clouds[:, 0]), dim=-1)
        half = self.most / 2 * torch.rand_like(axes[:, :1])
        return self.matrices(torch.cat([half.cos(), half.sin() * axes], -1))


class DeepPRO(nn.Module):
    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self.jitter, self.matrices = RandomRotation(preset.jitter_deg), Rotations()
        self.encoder, self.generator, self.transform = Encoder(preset), Generator(preset), Transform(preset)
        self.matching = Matching(preset.compared, preset.features) if preset.compared else None

    def forward(self, source: Tensor, target: Tensor) -> Prediction:
        """Both are (B, N, 3), centred and scaled. The random turns of training are undone in the answer."""
        return self.with_matches(source, target)[0]

    def with_matches(self, source: Tensor, target: Tensor) -> tuple[Prediction, Tensor | None]:
        """Also what `Matching` made of each point, in a network that has it."""
        clouds = torch.cat([source, target])
        if not self.training:
            return self._predict(clouds)
        ours = self.jitter(clouds)
        theirs = opposite(ours)
        (points, rotation, translation), matches = self._predict(clouds @ ours.mT)
        undone = Prediction(points @ theirs, theirs.mT @ rotation @ ours, (translation[:, None] @ theirs)[:, 0])
        return undone, matches

    def _predict(self, clouds: Tensor) -> tuple[Prediction, Tensor | None]:
        with mixed_precision(self, clouds):
            features = self.encoder(clouds)
        features, matches = self.matching(features, clouds) if self.matching else (features, None)
        with mixed_precision(self, clouds):
            generated = self.generator(features).float()
        quaternion, translation = self.transform(generated, clouds)
        return Prediction(generated, self.matrices(quaternion), translation), matches
