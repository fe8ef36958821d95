"""The figures that tell a limit from its stand-ins, on episodes whose causes are known."""

import numpy as np
import pytest

from icrl.constraints.rules.knowledge import Knowledge
from icrl.constraints.rules.terms import Inequality, Term
from icrl.constraints.synthesis.drafts import drafted, sketch_of
from icrl.constraints.synthesis.evidence import LabelledEpisodes, Sample
from icrl.constraints.synthesis.gains import paying
from icrl.constraints.synthesis.pool import Setting, measured
from icrl.constraints.synthesis.traits import Traits
from icrl.core.spaces import Spaces
from icrl.core.types import Episode

SPACES = Spaces(("level", "gauge", "wind"), ("push", "fidget"))


def episodes(ceiling, seed):
    """`push` holds the level at its ceiling, and `gauge` is a rough copy of the level. The level pays."""
    rng, level, rows = np.random.default_rng(seed), np.zeros(20), []
    for _ in range(60):
        push = 2 * (ceiling - level).clip(max=0.2) + rng.normal(0, 0.002, 20)
        rows.append([level, level + rng.normal(0, 0.03, 20), rng.normal(size=20), push, rng.normal(size=20)])
        level = level + 0.25 * push + rng.uniform(-0.02, 0, 20)
    return [Episode(one[:, :3], one[:, 3:], one[:, 0]) for one in np.transpose(rows, (2, 0, 1))]


@pytest.mark.parametrize("seed", range(3))
def test_the_traits_find_the_input_that_the_controller_reads_and_the_one_that_copies_it(seed):
    steady = [Episode(*(column[20:] for column in one)) for one in episodes(1.0, seed)]
    traits = Traits(Sample(LabelledEpisodes(steady), SPACES, Knowledge()), SPACES.symbols, SPACES.action_symbols)
    assert traits.watched["level"] > 1 and max(traits.watched["gauge"], traits.watched["wind"]) < 0.2
    assert traits.scripted["push"] > 3 and traits.scripted["fidget"] < 0.1

    whole = Traits(
        Sample(LabelledEpisodes(episodes(1.0, seed)), SPACES, Knowledge()), SPACES.symbols, SPACES.action_symbols
    )
    level = np.concatenate([one.observations[3:, 0] for one in episodes(1.0, seed)])
    left = 0.03**2 / (level.var() + 0.03**2)
    assert whole.copied["gauge"] == pytest.approx(-np.log(left + 0.003), abs=0.15) and whole.copied["wind"] < 0.05


def pool_of(*formulas):
    evidence = LabelledEpisodes(episodes(1.0, 0), episodes(1.5, 1))
    gauge = Setting(SPACES, Knowledge(), {}).gauge(evidence, np.random.default_rng(0))
    terms = [Term(Inequality(formula, True, 1.0), length=length) for formula, length in formulas]
    return measured(terms, [drafted(sketch_of(term, gauge.sample), gauge.sample) for term in terms], gauge)


def test_a_longer_form_of_a_bound_and_the_command_behind_it_are_marked_as_stand_ins():
    figures = pool_of(("level", 1), ("decayed(level, 3)", 2.5), ("level + 0.5*push", 3)).figures
    assert figures["elaborates"][0] == 0 and figures["elaborates"][1] > 0.9
    assert figures["commands"].tolist() == [0, 0, pytest.approx(1, abs=0.05)]
    assert figures["least_watched"][0] > 0 == figures["least_watched"][2]


def test_a_bound_on_what_is_paid_for_is_told_from_one_on_something_else():
    level, gauge = pool_of(("level", 1), ("gauge", 1)).drafts
    paid = episodes(1.0, 0)
    unrelated = [one._replace(rewards=one.observations[:, 2]) for one in paid]
    samples = [Sample(LabelledEpisodes(some), SPACES, Knowledge()) for some in (paid, unrelated)]
    assert paying(level, samples[0]) > 0.9 and abs(paying(gauge, samples[1])) < 0.1
