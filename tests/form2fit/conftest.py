import numpy as np
import pytest

from snugfit.datasets.episodes_rendered import render_episode
from snugfit.form2fit.presets import PRESETS
from snugfit.form2fit.sources import from_episode
from snugfit.synthetic import kits
from snugfit.synthetic.render import INDUSTRIAL
from snugfit.synthetic.world import LEFT, lay_out


@pytest.fixture(scope="session")
def episode():
    """A board of three parts, taken apart."""
    rng = np.random.default_rng(3)
    world = lay_out([kits.board(rng, INDUSTRIAL.clearance, 3)], rng, halves=True)
    return render_episode(world, INDUSTRIAL, rng, region=LEFT)


@pytest.fixture(scope="session")
def lessons(episode):
    return from_episode(episode, PRESETS["small"])
