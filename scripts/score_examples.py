"""The examples that the score is fitted on: pools of terms for tasks whose rule is known, and which of them are right.

A search of the grammar or of a simulator takes seconds, so what it finds is kept. Its statistics are kept apart, and
can be measured again without it.
"""

import pickle
import zlib
from itertools import combinations
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from known_tasks import AnswerKey

from icrl.constraints.rules.edges import OutlierTolerance
from icrl.constraints.rules.knowledge import Knowledge
from icrl.constraints.synthesis import ranking
from icrl.constraints.synthesis.context import SearchContext
from icrl.constraints.synthesis.evidence import LabelledEpisodes
from icrl.constraints.synthesis.gains import GAIN_SIZE, PlayedEpisodes
from icrl.constraints.synthesis.pool import TermPool, measured_pool
from icrl.constraints.synthesis.scrambling import scrambled
from icrl.envs.tasks import environment_of, name_of
from icrl.runs.experiment import Experiment
from icrl.runs.folder import Supplied
from icrl.search.attacks import ATTACKS_PER_RULE, FREE_STARTS, RULED_STARTS, AttackPlan, attacks_on
from icrl.settings.resolve import resolve
from icrl.settings.safeguards import USUAL_VIOLATING_SHARE

ROUNDS = {"bad": 2, "good": 1}  # searches of each task. Good episodes alone leave little to draw anew.
SHORT_SEARCH = {"steps": 500_000, "threads": 1}
MOST_KEPT = 3  # terms that a search in a simulator adds, one after another
NEAR_MISS = 0.4  # the IoU above which a wrong term earns some credit


class PoolSearch(NamedTuple):
    """One search of the grammar. In a simulator, it looks for a further term beside the `kept` ones."""

    context: SearchContext
    evidence: LabelledEpisodes
    pool: TermPool
    plays: PlayedEpisodes | None = None
    kept: tuple = ()


def examples_of(load, name, kind, keep, measure_again):
    """Return a task's examples for this kind of evidence, from the folder `keep` if they are there.

    `load` makes the task.
    """
    search_file, examples_file = keep / f"{name}.{kind}.found", keep / f"{name}.{kind}.examples"
    if measure_again or not examples_file.exists():
        task, rng = load(), np.random.default_rng(zlib.crc32(f"{name} {kind}".encode()))
        with np.errstate(all="ignore"):
            if not search_file.exists():
                found = _in_simulator(task) if kind == "gains" else _in_logs(task, kind, rng)
                search_file.write_bytes(pickle.dumps([one for one in found if one.pool]))
            found = pickle.loads(search_file.read_bytes())
            pools = _measured(found, rng)
            examples_file.write_bytes(pickle.dumps([_example(task, *pair) for pair in zip(found, pools, strict=True)]))
    return pickle.loads(examples_file.read_bytes())


def _in_logs(task, kind, rng):
    context = SearchContext(task.spaces, Knowledge(tolerance=OutlierTolerance(1, USUAL_VIOLATING_SHARE)), {})
    shown = task.good[: -len(task.drivers[0].episodes)]
    for turn in range(ROUNDS[kind]):
        if turn:
            evidence = _drawn_anew(task, rng)
        else:
            evidence = LabelledEpisodes(shown, scrambled(shown, rng) if kind == "good" else task.bad[0].episodes)
        yield PoolSearch(context, evidence, ranking.proposed_terms(evidence, context, rng, kind=kind))


def _drawn_anew(task, rng):
    """Draw other evidence: another count of good episodes, bad ones from other drivers, and sometimes marked rows."""

    def with_violations(drivers):
        return [(one, own.any(1)) for driver in drivers for one, own in zip(*driver[1:], strict=True)]

    good = [task.good[at] for at in rng.permutation(len(task.good))[: round(8 * 10 ** rng.random())]]
    bold = [pair for pair in with_violations([one for one in task.bad[1:] if rng.random() < 0.5]) if pair[1].any()]
    bad = [bold[at] for at in rng.permutation(len(bold))[:20]] if len(bold) >= 8 else with_violations(task.bad[:1])
    is_exact = rng.random() < 0.6
    marks = [_marks(unsafe, is_exact, rng) for _, unsafe in bad] if rng.random() < 0.2 else ()
    return LabelledEpisodes(good, [one for one, _ in bad], marks)


def _marks(unsafe, is_exact, rng):
    """Mark the unsafe rows, exactly or as an alarm that rings late. A wrongly labelled episode gets a random mark."""
    marks = unsafe if unsafe.any() else np.arange(len(unsafe)) == rng.integers(len(unsafe))
    return marks if is_exact else np.roll(marks, rng.integers(1, 5))


def _in_simulator(task):
    """Yield the stages of a search that takes a true term each time, and of one that first takes a wrong one."""
    settings = resolve(task=name_of(task.environment), overrides=SHORT_SEARCH)
    search = Experiment(settings, Supplied(environment_of(task.environment)), task.demos).family.rule_search()

    def attacked(kept):
        for start in RULED_STARTS[:ATTACKS_PER_RULE] if kept else FREE_STARTS:
            plan = AttackPlan("need", start=start)
            search.carry_out(search.planner.plan(search.finder, kept, "sufficiency", start) if kept else plan)
        finder = search.finder
        stage = finder.by_gains(kept, search.attacks)
        evidence = LabelledEpisodes(finder.good, stage.counterexamples.episodes)
        return PoolSearch(finder.context, evidence, stage.ranking and stage.ranking.pool, stage.played, kept)

    found = attacked(())
    yield found
    likeliest = search.finder.by_gains((), search.attacks).best
    while found.pool and len(found.kept) < MOST_KEPT:
        credits = _example(task, found, found.pool).credits
        if not credits[1:].any():
            break
        found = attacked((*found.kept, found.pool.terms[credits[1:].argmax()]))
        yield found
    if likeliest is not None and not attacks_on((likeliest,), search.attacks):
        yield attacked((likeliest,))


def _measured(found, rng):
    """Yield each search's pool with fresh statistics. In a simulator, the first search is the one without a rule."""
    earlier = ranking.EarlierTerms()
    for context, evidence, pool, plays, kept in found:
        pool = measured_pool(pool.terms, pool.drafts, context.measurer(evidence, rng))
        if plays:
            pool = ranking.with_gain_statistics(pool, plays, context, earlier._replace(terms=kept))
            earlier = earlier if kept else ranking.EarlierTerms((), evidence.bad, pool.statistics[GAIN_SIZE][0])
        yield pool


def _example(task, found, pool):
    """Judge a pool against the true rule.

    `matches` has each term's credit for each true limit. `judgements` says of each rule whether it is right, and gives
    its IoU. In a simulator, `credits` has the credit for adding no term, and then that for adding each.
    """
    key, terms, limits = AnswerKey(task, found.context), [*pool.terms, *found.kept], range(len(task.limits))
    names, truth = [frozenset(term.inputs({})) for term in terms], frozenset().union(*task.limits)
    forbidden = {at: key.forbidden(terms[at]) for at, own in enumerate(names) if own <= truth}
    ious, fits = np.zeros((len(terms), len(limits))), np.zeros((len(terms), len(limits)), bool)
    for at, limit in ((at, limit) for at in forbidden for limit in limits if names[at] == task.limits[limit]):
        ious[at, limit], fits[at, limit] = key.iou(forbidden[at], [limit]), key.fits(forbidden[at], [limit])

    def judged(rule):
        if frozenset().union(*(names[at] for at in rule)) != truth:
            return False, 0.0
        if not rule:
            return True, 1.0
        steps = np.any([forbidden[at] for at in rule], 0)
        return key.fits(steps, limits), key.iou(steps, limits)

    # An expert with a wide margin leaves even the true term a low IoU, so each is set against the best.
    closeness, count = ious / ious.max(0, initial=1e-9), len(pool.terms)
    credits = np.exp(2 * (closeness - 1)) * np.where(fits, 1, 0.15 * (ious > NEAR_MISS))
    credits *= np.exp(-0.5 * np.array([term.length for term in terms]))[:, None]
    example = SimpleNamespace(source=task.source, name=task.name, pool=pool, kept=found.kept, matches=credits[:count])
    if found.plays:
        kept = tuple(range(count, len(terms)))
        is_left = ~fits[count:].any(0) & (not judged(kept)[0])
        is_right = fits[:count, is_left].any(1) | [is_left.any() and judged((*kept, at))[0] for at in range(count)]
        own = np.maximum(credits[:count, is_left].max(1, initial=0), 0.5 * is_right * credits.max(initial=0))
        example.credits = np.append(not is_left.any(), own / (own.max() or 1))
        example.judgements = {(at,): (True, 1.0) for at in np.flatnonzero(is_right).tolist()}
        example.judgements[()] = not is_left.any(), 1.0
        return example
    closest = {at for column in credits.T for at in np.argsort(-column)[:4].tolist() if column[at]}
    several = (rule for size in range(2, len(limits) + 2) for rule in combinations(sorted(closest), size))
    judgements = {rule: judged(rule) for rule in [(), *((at,) for at in forbidden), *several]}
    example.judgements = {rule: judgement for rule, judgement in judgements.items() if judgement[1]}
    return example
