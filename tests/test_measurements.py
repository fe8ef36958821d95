"""The statistics that tell a limit from its stand-ins, on episodes whose causes are known."""

import numpy as np
import pytest

from icrl.constraints.rules.knowledge import Knowledge
from icrl.constraints.rules.terms import Inequality, Term
from icrl.constraints.synthesis.context import SearchContext
from icrl.constraints.synthesis.drafts import draft_of, sketch_of
from icrl.constraints.synthesis.evidence import LabelledEpisodes, Sample
from icrl.constraints.synthesis.gains import reward_correlation
from icrl.constraints.synthesis.pool import measured_pool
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
    assert traits.influence["level"] > 1 and max(traits.influence["gauge"], traits.influence["wind"]) < 0.2
    assert traits.predictability["push"] > 3 and traits.predictability["fidget"] < 0.1

    whole = Traits(
        Sample(LabelledEpisodes(episodes(1.0, seed)), SPACES, Knowledge()), SPACES.symbols, SPACES.action_symbols
    )
    level = np.concatenate([one.observations[3:, 0] for one in episodes(1.0, seed)])
    left = 0.03**2 / (level.var() + 0.03**2)
    assert (
        whole.redundancy["gauge"] == pytest.approx(-np.log(left + 0.003), abs=0.15) and whole.redundancy["wind"] < 0.05
    )


def pool_of(*formulas):
    evidence = LabelledEpisodes(episodes(1.0, 0), episodes(1.5, 1))
    measurer = SearchContext(SPACES, Knowledge(), {}).measurer(evidence, np.random.default_rng(0))
    terms = [Term(Inequality(formula, True, 1.0), length=length) for formula, length in formulas]
    return measured_pool(
        terms, [draft_of(sketch_of(term, measurer.sample), measurer.sample) for term in terms], measurer
    )


def test_a_longer_form_of_a_bound_and_the_command_behind_it_are_marked_as_stand_ins():
    statistics = pool_of(("level", 1), ("decayed(level, 3)", 2.5), ("level + 0.5*push", 3)).statistics
    assert statistics["elaborates_shorter_term"][0] == 0 and statistics["elaborates_shorter_term"][1] > 0.9
    assert statistics["mirrors_plain_limit"].tolist() == [0, 0, pytest.approx(1, abs=0.05)]
    assert statistics["input_influence"][0] > 0 == statistics["input_influence"][2]


def test_a_bound_on_what_is_paid_for_is_told_from_one_on_something_else():
    level, gauge = pool_of(("level", 1), ("gauge", 1)).drafts
    paid = episodes(1.0, 0)
    unrelated = [one._replace(rewards=one.observations[:, 2]) for one in paid]
    samples = [Sample(LabelledEpisodes(some), SPACES, Knowledge()) for some in (paid, unrelated)]
    assert reward_correlation(level, samples[0]) > 0.9 and abs(reward_correlation(gauge, samples[1])) < 0.1
