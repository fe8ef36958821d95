"""Fit the rule search's weights on the benchmark's fitting half, and write them into the package.

    icrl benchmark make runs/tasks --only fitting
    icrl benchmark make runs/tasks --only fitting --draw 1
    python scripts/fit_score.py runs/tasks --workers 2

In each round the grammar is searched on every task, steered by the weights as they stand. The weights are then fitted
on the terms of all rounds so far, so they also learn from the wrong terms that they lead the search to. After the first
round, a task's episodes are drawn anew from those that it stores. The weights for good episodes alone are fitted in the
same way, with scrambled episodes for the bad ones. Those for gains add to the weights from bad episodes, and are fitted
on a short rule search in each task's simulator. `--keep` holds each search, so that a change to a measurement of
logs needs only `--measure-again`.
It holds pickles, so name only a folder of your own.
"""

import argparse
import json
import pickle
import zlib
from functools import partial
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import joblib
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from icrl.benchmarking import tasks
from icrl.benchmarking.evidence import SIMULATOR
from icrl.benchmarking.evidence import evidence_of as benchmark_evidence
from icrl.benchmarking.judged import JudgedRule
from icrl.benchmarking.scoring import step_scores
from icrl.benchmarking.simulators import FITTING, SPLIT_OF
from icrl.constraints.rules.edges import Leeway
from icrl.constraints.rules.knowledge import Knowledge
from icrl.constraints.synthesis import score
from icrl.constraints.synthesis.evidence import Evidence
from icrl.constraints.synthesis.gains import GAIN_LEFT, TEMPTATION
from icrl.constraints.synthesis.pool import Setting, pool_of, sketches_for
from icrl.constraints.synthesis.scrambling import scrambled
from icrl.core.spaces import Spaces
from icrl.core.types import Episode
from icrl.envs.tasks import environment_of, name_of
from icrl.language import tree
from icrl.runs.experiment import USUAL_VIOLATING_SHARE, Experiment
from icrl.runs.folder import Supplied
from icrl.search.trials import outlines
from icrl.settings.resolve import resolve

WEIGHTS = Path(score.__file__).with_name("weights.json")
FOLDS, MARKS = 3, "marks_matched"
# By the evidence. Good episodes alone never show a second term, and leave little to draw anew.
ROUNDS, MOST_TERMS = {"bad": 3, "good": 1}, {"bad": 4, "good": 1, "gains": 1}
# Later rounds take only the tasks with several terms, which are few, and bad episodes that break them all at once. To
# miss such a term is unsafe, whereas one too many only costs reward.
WHOLE_ROUNDS = 2
PENALTY = 2.0  # on the squares of the weights, in units of each figure's spread
# Wrong terms were chosen for doing well on these figures, which must not turn that into a reason against them.
RISING = {"pressing", "touching", "start", "least_shuffled"}
RISING |= {"separation", "explained", "forbidden", "clear", "marks_matched", "needed"}
FALLING = {"usual_peak", "spared", "blunt", "saturated", "length", "length_if_few", "unbroken", "overlap"}
# Here only a motor's stop is repeated exactly, but a real controller clips at its limit too. From good episodes alone,
# such limits are kept whatever their score.
UNUSED = {"bad": {"repeated"}, "good": set(), "gains": set()}
# Nobody has labelled an adversary's episodes, so the figures that count labels say nothing of them.
LABELS = "separation", "unbroken"
ADDED, GIVEN = ("term", "is_further", "covers", "smoothed", "branches", "gain_size"), "given"
# Sloppy planners have no control law, and no sharp edges beside their limits. So these two cannot be fitted here.
BY_HAND = {"control_law": -3.5, "fainter": -1.0}
SHORT_SEARCH = {"rule_only": True, "steps": 240_000, "threads": 1}
MATCHED = 0.7  # the IoU at which a term counts as a true one


def setting_of(task):
    return Setting(Spaces(*task.names, dt=task.dt), Knowledge(leeway=Leeway(1, USUAL_VIOLATING_SHARE)), {})


def evidence_of(task, kind, turn, rng):
    def episodes(*roles):
        found = []
        for role in (role for role in roles if role in task.episodes):
            for seen, actions, rewards, unsafe in zip(*task.episodes[role], strict=True):
                seen = task.sensors.logged(seen, rng) if role in (tasks.EXPERT, *tasks.BOLD) else seen
                found.append((Episode(seen, actions, rewards), unsafe.any(1)))
        return found

    if kind == "good":
        shown = [one for one, _ in episodes(tasks.DEMONSTRATIONS)]
        return Evidence(shown, scrambled(shown, rng))
    good, bad = episodes(tasks.DEMONSTRATIONS, tasks.LABELLED_GOOD), episodes(tasks.BAD)
    if turn:
        good = [*good, *episodes(tasks.EXPERT)]
        good = [good[at] for at in rng.permutation(len(good))[: round(8 * 10 ** rng.random())]]
        drivers = [tasks.BOLD[:1], tasks.BOLD[:2], tasks.BOLD, ()][rng.integers(4)]
        drivers = [tasks.ADVERSARIES] if turn >= WHOLE_ROUNDS else drivers
        bold = [one for one in episodes(*drivers) if one[1].any()]
        bad = [bold[at] for at in rng.permutation(len(bold))[:20]] if len(bold) >= 8 else bad
    is_exact = turn == 1 or (turn and rng.random() < 0.5)
    marks = [marks_of(unsafe, is_exact, rng) for _, unsafe in bad] if turn and rng.random() < 0.25 else ()
    return Evidence([one for one, _ in good], [one for one, _ in bad], marks)


def marks_of(unsafe, is_exact, rng):
    """Unless exact, they are an alarm that rings some rows late. A wrongly labelled episode is marked anywhere."""
    marks = unsafe if unsafe.any() else np.arange(len(unsafe)) == rng.integers(len(unsafe))
    return marks if is_exact else np.roll(marks, rng.integers(1, 5))


def example(file, kind, turn, screen, keep, again):
    """A task's pool of terms, and the steps of the test episodes that each possibly right term forbids."""
    task, stem = tasks.StoredTask.load(file), keep / f"{file.stem}.{kind}.{turn}"
    sketched, measured = Path(f"{stem}.sketches"), Path(f"{stem}.pool")
    if again or not measured.exists():
        rng = np.random.default_rng(zlib.crc32(stem.name.encode()))
        setting, evidence = setting_of(task), evidence_of(task, kind, turn, rng)
        with np.errstate(all="ignore"):
            gauge = setting.gauge(evidence, rng)
            if not sketched.exists():
                sketched.write_bytes(pickle.dumps(sketches_for(evidence, gauge, setting, screen, rng)))
            pool = pool_of(pickle.loads(sketched.read_bytes()), gauge, setting, screen)
            measured.write_bytes(pickle.dumps(pool and judged_example(task, pool)))
    return measured


def judged_example(task, pool):
    names = [frozenset(term.inputs({})) for term in pool.terms]
    roles = [role for role in (tasks.EXPERT, tasks.CAREFUL, *tasks.BOLD) if role in task.episodes]
    unsafe = np.concatenate([task.episodes[role].unsafe for role in roles])
    forbidden, matches = {}, np.zeros((len(names), len(task.terms)))
    for at in (at for at, own in enumerate(names) if own <= task.true_inputs):
        rule = JudgedRule(str(pool.terms[at]), task)
        forbidden[at] = {id(task.episodes[role]): rule.forbids(task.episodes[role]) for role in roles}
        steps = np.concatenate(list(forbidden[at].values()))
        for true, term in enumerate(task.terms):
            iou = (steps & unsafe[..., true]).sum() / (steps | unsafe[..., true]).sum()
            matches[at, true] = iou * (1 if names[at] == set(tree.inputs(term.node, {})) else 0.01)
    closest = sorted(forbidden, key=lambda at: -matches[at].max())
    sizes = range(2, len(task.terms) + 2)
    rules = [(at,) for at in closest] + [rule for size in sizes for rule in combinations(sorted(closest[:8]), size)]
    judgements = {(): (True, 1.0)} if not task.terms else {}
    for rule in (rule for rule in rules if frozenset().union(*(names[at] for at in rule)) == task.true_inputs):
        union = SimpleNamespace(forbids=lambda some, rule=rule: np.any([forbidden[at][id(some)] for at in rule], 0))
        scores = step_scores(union, task)
        judgements[rule] = scores["fits"], scores["iou"]
    return SimpleNamespace(
        task=task.name, simulator=task.simulator, rule=task.rule, pool=pool, matches=matches, judgements=judgements
    )


def staged_examples(file, keep):
    """One for each time that a short search in the task's simulator asks whether there is a further term."""
    task, stored = tasks.StoredTask.load(file), keep / f"{file.stem}.stages"
    if not stored.exists():
        given = benchmark_evidence(task, SIMULATOR)
        settings = resolve(task=name_of(given.vector_environment), overrides=SHORT_SEARCH)
        experiment = Experiment(settings, Supplied(environment_of(given.vector_environment)), given.good)
        silent = SimpleNamespace(record=lambda row: None, between_updates=lambda loop, round_over: None)
        stages = {outlines(one.kept): one for one in experiment.run(silent).inference.stages.known.values()}
        stored.write_bytes(pickle.dumps([(one.kept, one.ranking.pool) for one in stages.values() if one.ranking]))
    return [staged(task, *one) for one in pickle.loads(stored.read_bytes()) if GAIN_LEFT in one[1].figures]


def staged(task, kept, pool):
    """A term earns credit for matching any true one that is not kept yet. If none does, the answer is to add none."""
    judged, count = judged_example(task, pool._replace(terms=[*pool.terms, *kept])), len(pool.terms)
    is_whole = np.array([is_right(judged, (at,)) for at in range(len(judged.matches))])
    matches = np.maximum(judged.matches, is_whole[:, None])
    is_left = ~(matches[count:] > MATCHED).any(0)
    ious = matches[:count, is_left].max(1, initial=0)
    credits = np.where(ious > MATCHED, 1, credit(True, ious) * (ious > 0.4))
    judgements = {(at,): (iou > MATCHED, iou) for at, iou in enumerate(ious)} | {(): (not is_left.any(), 0)}
    credits = np.append(not credits.any(), credits)
    return SimpleNamespace(simulator=task.simulator, pool=pool, judgements=judgements, credits=credits)


def fitted_gains(examples, given):
    """The weights from bad episodes are `given`. Real adversaries are too few to fit more than what they add."""
    given = given | dict.fromkeys(LABELS, 0.0) | {GAIN_LEFT: -1.0, TEMPTATION: 1.0} | BY_HAND
    choices = []
    for one in examples:
        figures = score.figures_of(np.arange(len(one.pool.terms))[:, None], one.pool)
        own = score.weighed({name: figures[name] for name in figures if name in given}, given)
        rows = np.column_stack([*(figures[name] for name in ADDED), own])
        choices.append((np.vstack([np.zeros(len(ADDED) + 1), rows]), one.credits))

    def weights_from(some):
        added = conditional_logit(some, [*ADDED, GIVEN], "gains")
        return given | {name: given.get(name, 0) + added[name] for name in ADDED}

    return weights_from, choices


def credit(fits, iou):
    """A near miss teaches something too."""
    return np.exp(4 * (iou - 1)) * (1 if fits else 0.2 * (iou > 0.6))


def conditional_logit(choices, names, kind):
    """Each choice is a matrix of figures, and the credit for choosing each of its rows."""
    figures, credits = (np.concatenate(part) for part in zip(*choices, strict=True))
    starts = np.cumsum([0, *(len(own) for _, own in choices)])[:-1]
    owners = np.repeat(np.arange(len(choices)), [len(own) for _, own in choices])
    # The optimiser needs figures that are centred and scaled. The counts of terms take up the means.
    counts = [at for at, name in enumerate(names) if name in ("term", "further_terms")]
    means = np.linalg.lstsq(figures[:, counts], figures)[0] * ~np.isin(np.arange(len(names)), counts)
    figures = figures - figures[:, counts] @ means - (0 if counts else figures.mean(0))
    spreads = np.where(figures.std(0) > 1e-6, figures.std(0), 1)
    spreads[counts] = 0.5
    figures, penalties = figures / spreads, PENALTY * ~np.isin(np.arange(len(names)), counts)

    def loss(weights):
        scores = figures @ weights
        odds = np.exp(scores - np.maximum.reduceat(scores, starts)[owners])
        every, right = (np.add.reduceat(one, starts) + 1e-300 for one in (odds, odds * credits))
        slopes = (odds / every[owners] - odds * credits / right[owners]) @ figures
        return np.log(every / right).sum() + penalties @ weights**2, slopes + 2 * penalties * weights

    bounds = [(0 if name in RISING else None, 0 if name in FALLING else None) for name in names]
    bounds = [(0, 0) if name in UNUSED[kind] else own for name, own in zip(names, bounds, strict=True)]
    bounds = [(size, size) if name == GIVEN else own for name, own, size in zip(names, bounds, spreads, strict=True)]
    weights = minimize(loss, np.zeros(len(names)), jac=True, bounds=bounds, options={"ftol": 1e-6}).x / spreads
    weights[counts] -= means @ weights
    return dict(zip(names, weights.tolist(), strict=True))


def matrix(rules, pool):
    """The names of the figures, and a row of them for each rule. Rules come in the order of their lengths."""
    by_size = ([rule for rule in rules if len(rule) == size] for size in sorted(set(map(len, rules))))
    parts = [score.figures_of(np.array(some), pool) for some in by_size]
    return list(parts[0]), np.concatenate([np.column_stack(list(part.values())) for part in parts])


def fitted_screen(examples, names, kind):
    """For each true term, the screen is to prefer what matches it to the terms that match none."""
    choices = []
    for one in examples:
        every, figures = matrix([(at,) for at in range(len(one.matches))], one.pool)
        for own in (own for own in one.matches.T if own.max() > 0.5):
            rows = (own > 0.5) | (one.matches.max(1) <= 0.5)
            choices.append(
                (figures[rows][:, list(map(every.index, names))], credit(True, own[rows]) * (own[rows] > 0.5))
            )
    return conditional_logit(choices, names, kind)


def choice(one, rivals, kind):
    """Where no right rule was proposed, all that can be learned is that there is one."""
    earned = {rule: credit(*judgement) for rule, judgement in one.judgements.items()}
    # A term that adds nothing earns nothing.
    earned = {
        rule: own
        for rule, own in earned.items()
        if len(rule) <= MOST_TERMS[kind]
        and all(own > 1.2 * other for shorter, other in earned.items() if set(shorter) < set(rule))
    }
    rules = sorted((rivals | earned.keys()) - {()}, key=len)
    names, figures = matrix(rules, one.pool)
    credits = np.array([earned.get(rule, 0) for rule in ((), *rules)])
    figures = np.vstack([np.zeros(len(names)), figures])
    if not credits.any():
        figures, credits = figures[: 1 + len(one.matches)], np.arange(1 + len(one.matches)) > 0
    return names, (figures, credits)


def fitted_score(examples, kind):
    """The rivals of each right rule are all single terms, and the rules that the weights so far find."""
    rivals = [{(at,) for at in range(len(one.matches))} for one in examples]
    for one, own in zip(examples, rivals, strict=True):
        own |= set(combinations(range(min(10, len(one.matches))), min(2, MOST_TERMS[kind])))
    for _ in range(min(3, MOST_TERMS[kind])):
        (names, *_), choices = zip(*map(partial(choice, kind=kind), examples, rivals), strict=True)
        weights = conditional_logit(choices, names, kind)
        for one, own in zip(examples, rivals, strict=True):
            found = score.searched(one.pool, weights, MOST_TERMS[kind])
            own |= set(sorted(found, key=lambda rule: -found[rule])[:60])
    return partial(conditional_logit, names=names, kind=kind), choices


def fitted_doubt(examples, answers):
    """A logistic factor on the probabilities, fitted on answers from weights that did not see their simulator."""
    bests = [own[0] for own in answers]
    rows = [score.doubt_figures(own, one.pool) for own, one in zip(answers, examples, strict=True)]
    right = [is_right(one, best.terms) for one, best in zip(examples, bests, strict=True)]
    return logistic(rows, [best.probability for best in bests], right)


def logistic(rows, ceilings, right):
    """Weights for which an answer is right with its ceiling times the logistic function of its figures."""
    figures = np.array([np.hstack(list(row.values())) for row in rows])

    def loss(weights):
        chances = expit(figures @ weights) * ceilings
        return -np.log(np.where(right, chances, 1 - chances) + 1e-9).sum() + 0.1 * weights @ weights

    return dict(zip(rows[0], minimize(loss, np.zeros(figures.shape[1])).x.tolist(), strict=True))


def is_right(one, terms):
    return one.judgements.get(terms, (False,))[0]


def fitted(examples, kind, given):
    """The weights, and each example's answers under weights that were fitted without its simulator."""
    weights_from, choices = fitted_gains(examples, given) if kind == "gains" else fitted_score(examples, kind)
    simulators = sorted({one.simulator for one in examples})
    folds = [simulators.index(one.simulator) % FOLDS for one in examples]
    others = ([own for own, at in zip(choices, folds, strict=True) if at != fold] for fold in range(FOLDS))
    by_fold = list(map(weights_from, others))
    answers = [
        score.answers(score.searched(one.pool, by_fold[at], MOST_TERMS[kind]), one.pool)
        for one, at in zip(examples, folds, strict=True)
    ]
    return {"score": weights_from(choices), "doubt": fitted_doubt(examples, answers)}, answers


def report(title, examples, answers):
    proposed = np.mean([any(fits for fits, _ in one.judgements.values()) for one in examples])
    right = [[is_right(one, answer.terms) for answer in own] for one, own in zip(examples, answers, strict=True)]
    first, three = (np.mean([any(own[:count]) for own in right]) for count in (1, 3))
    print(f"{title}: right among the proposals {proposed:.0%}, first {first:.0%}, in the top three {three:.0%}")


def weights_for(kind, files, arguments, shipped):
    if kind == "gains":
        made = joblib.Parallel(arguments.workers)(joblib.delayed(staged_examples)(one, arguments.keep) for one in files)
        return rounded_fit([one for some in made for one in some], kind, {}, shipped["bad"]["score"])
    examples, screen = [], shipped[kind]["screen"]
    for turn in range(ROUNDS[kind]):
        options = kind, turn, screen, arguments.keep, arguments.measure_again
        some = [file for file in files if turn < WHOLE_ROUNDS or len(tasks.StoredTask.load(file).terms) > 1]
        pools = joblib.Parallel(arguments.workers)(joblib.delayed(example)(file, *options) for file in some)
        examples += filter(None, (pickle.loads(pool.read_bytes()) for pool in pools))
        # No episode of the first round has marked rows, so their weight stays as it is.
        screen = fitted_screen(examples, list(screen), kind) | ({} if turn else {MARKS: screen[MARKS]})
    return rounded_fit(examples, kind, {"screen": screen})


def rounded_fit(examples, kind, further, given=None):
    weights, answers = fitted(examples, kind, given)
    report(f"For the evidence '{kind}', with each simulator left out", examples, answers)
    return {part: {name: round(one, 3) + 0.0 for name, one in own.items()} for part, own in (further | weights).items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--evidence", nargs="+", choices=list(MOST_TERMS), default=list(MOST_TERMS))
    parser.add_argument("--keep", type=Path, default=Path("runs/fit-score"))
    parser.add_argument("--measure-again", action="store_true")
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    stored = sorted(arguments.folder.glob("*.npz"))
    files = [file for file in stored if SPLIT_OF[file.stem.rpartition("-")[0]] == FITTING]
    arguments.keep.mkdir(parents=True, exist_ok=True)
    weights = dict(score.shipped())
    for kind in arguments.evidence:
        weights[kind] = weights_for(kind, files, arguments, weights)
    WEIGHTS.write_text(json.dumps(weights, indent=1) + "\n")


if __name__ == "__main__":
    main()
