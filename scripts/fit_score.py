"""Fit the rule search's weights on the benchmark's fitting half, and write them into the package.

    icrl benchmark make runs/tasks --only fitting
    icrl benchmark make runs/tasks --only fitting --draw 1
    python scripts/fit_score.py runs/tasks --workers 2

It fits on those stored tasks, and on the written ones of `examples/fitting/`. The grammar is searched on each, guided
by the weights as they stand, so a second run with a new `--keep` also learns from the wrong terms that the first one's
weights lead to. The weights for good episodes alone are fitted with scrambled episodes for the bad ones. Those for
gains start from the weights for bad episodes, and are fitted on a short rule search in each task's simulator.

`--keep` holds each search, so that a change to a statistic needs only `--measure-again`. It holds pickles, so name only
a folder of your own.
"""

import argparse
import json
from functools import partial
from itertools import combinations
from pathlib import Path

import joblib
import numpy as np
from known_tasks import stored_task, written_plants, written_task
from scipy.optimize import minimize
from scipy.special import expit
from score_examples import examples_of

from icrl.benchmarking.simulators import FITTING, SPLIT_OF
from icrl.constraints.synthesis import score
from icrl.constraints.synthesis.gains import PROVISIONAL_ODDS

WEIGHTS = Path(score.__file__).with_name("weights.json")
FOLDS = 4  # of the cross-validation over sources
MOST_TERMS = {"bad": 4, "good": 1, "gains": 1}  # by the evidence. Good episodes alone never show a second term.
# Ridge penalties, in units of each statistic's spread. The weights for gains are held near those from logs.
PENALTIES = {"bad": 2.0, "good": 2.0, "gains": 5.0}
# The weights of these statistics have a fixed sign. Wrong terms were proposed for doing well on them, and the fit
# must not turn that into a reason against doing well.
RISING = {"active_density", "peak_bunching", "start_gap", "forbidden_when_shuffled"}
RISING |= {
    "label_separation",
    "bad_depth",
    "bad_steps_forbidden",
    "standardised_exceedance",
    "marks_matched",
    "own_bad_episodes",
}
FALLING = {
    "median_peak_gap",
    "outlier_share",
    "tail_width",
    "saturated",
    "length",
    "length_if_few",
    "bad_unbroken",
    "overlap",
}
# Nobody has labelled an adversary's episodes, so the statistics that count labels say nothing of them.
UNUSED = {"bad": set(), "good": set(), "gains": {"label_separation", "bad_unbroken", "marks_matched"}}


def fitted_gains(examples, given):
    """Return a function that fits the weights for gains, starting from the `given` ones, and the choices to fit on."""
    choices = []
    for one in examples:
        names, statistics = statistics_matrix([(at,) for at in range(len(one.pool.terms))], one.pool)
        choices.append((np.vstack([np.zeros(len(names)), statistics]), one.credits))
    return partial(conditional_logit, names=names, kind="gains", start=given), choices


def conditional_logit(choices, names, kind, start=None):
    """Fit weights by conditional logistic regression. A choice is a matrix of statistics, and each row's credit."""
    choices = [(statistics, credits) for statistics, credits in choices if credits.any()]
    statistics, credits = (np.concatenate(part) for part in zip(*choices, strict=True))
    starts = np.cumsum([0, *(len(own) for _, own in choices)])[:-1]
    owners = np.repeat(np.arange(len(choices)), [len(own) for _, own in choices])
    # The optimiser needs statistics that are centred and scaled. The counts of terms take up the means.
    is_count = np.isin(names, ("term", "further_terms"))
    means = np.linalg.lstsq(statistics[:, is_count], statistics)[0] * ~is_count
    statistics = statistics - statistics[:, is_count] @ means - (0 if is_count.any() else statistics.mean(0))
    spreads = np.where(is_count, 0.5, np.where(statistics.std(0) > 1e-6, statistics.std(0), 1))
    statistics, penalties = statistics / spreads, PENALTIES[kind] * ~is_count
    usual = np.array([(start or {}).get(name, 0) for name in names]) * spreads

    def loss(weights):
        scores = statistics @ weights
        odds = np.exp(scores - np.maximum.reduceat(scores, starts)[owners])
        every, right = (np.add.reduceat(one, starts) + 1e-300 for one in (odds, odds * credits))
        slopes = (odds / every[owners] - odds * credits / right[owners]) @ statistics
        moved = weights - usual
        return np.log(every / right).sum() + penalties @ moved**2, slopes + 2 * penalties * moved

    bounds = [(0 if name in RISING else None, 0 if name in FALLING else None) for name in names]
    bounds = [(0, 0) if name in UNUSED[kind] else own for name, own in zip(names, bounds, strict=True)]
    weights = minimize(loss, np.zeros(len(names)), jac=True, bounds=bounds, options={"ftol": 1e-6}).x / spreads
    weights[is_count] -= means @ weights
    return dict(zip(names, weights.tolist(), strict=True))


def statistics_matrix(rules, pool):
    """Return the statistics' names, and a row of them for each rule. The rules must be sorted by length."""
    by_size = ([rule for rule in rules if len(rule) == size] for size in sorted(set(map(len, rules))))
    parts = [score.rule_statistics(np.array(some), pool) for some in by_size]
    return list(parts[0]), np.concatenate([np.column_stack(list(part.values())) for part in parts])


def fitted_screen(examples, names, kind):
    """Fit the screen, so that it prefers the terms that match a true one to those that match none."""
    choices = []
    for one in examples:
        every, statistics = statistics_matrix([(at,) for at in range(len(one.matches))], one.pool)
        for own in (own / own.max() for own in one.matches.T if own.any()):
            rows = (own > 0) | ~one.matches.any(1)
            choices.append((statistics[rows][:, list(map(every.index, names))], own[rows]))
    return conditional_logit(choices, names, kind)


def choice_among_rules(one, rivals, kind):
    """Build one example's choice. If no right rule was proposed, it only teaches that some rule beats none."""
    # An expert with a wide margin leaves even the true rule a low IoU. A near miss teaches something too.
    best = max((iou for _, iou in one.judgements.values()), default=1)
    earned = {
        rule: np.exp(3 * (iou / best - 1)) * (1 if fits else 0.2 * (iou > 0.6))
        for rule, (fits, iou) in one.judgements.items()
    }
    # A term that adds nothing earns nothing.
    earned = {
        rule: own
        for rule, own in earned.items()
        if len(rule) <= MOST_TERMS[kind]
        and all(own > 1.2 * other for shorter, other in earned.items() if set(shorter) < set(rule))
    }
    rules = sorted((rivals | earned.keys()) - {()}, key=len)
    names, statistics = statistics_matrix(rules, one.pool)
    credits = np.array([earned.get(rule, 0) for rule in ((), *rules)])
    statistics = np.vstack([np.zeros(len(names)), statistics])
    if not credits.any():
        statistics, credits = statistics[: 1 + len(one.matches)], np.arange(1 + len(one.matches)) > 0
    return names, (statistics, credits)


def fitted_score(examples, kind):
    """Gather each right rule's rivals: all single terms, and the rules that the weights so far find.

    Return a function that fits the weights, and the choices to fit on.
    """
    rivals = [{(at,) for at in range(len(one.matches))} for one in examples]
    for one, own in zip(examples, rivals, strict=True):
        own |= set(combinations(range(min(10, len(one.matches))), min(2, MOST_TERMS[kind])))
    for _ in range(min(3, MOST_TERMS[kind])):
        (names, *_), choices = zip(*map(partial(choice_among_rules, kind=kind), examples, rivals), strict=True)
        weights = conditional_logit(choices, names, kind)
        for one, own in zip(examples, rivals, strict=True):
            found = score.beam_search(one.pool, weights, MOST_TERMS[kind])
            own |= set(sorted(found, key=lambda rule: -found[rule])[:60])
    return partial(conditional_logit, names=names, kind=kind), choices


def fitted_calibration(examples, answers):
    """Fit a logistic factor on the probabilities, from answers whose weights did not see their source."""
    bests = [own[0] for own in answers]
    rows = [score.calibration_statistics(own, one.pool) for own, one in zip(answers, examples, strict=True)]
    right = [is_right(one, best.terms) for one, best in zip(examples, bests, strict=True)]
    return logistic(rows, [best.probability for best in bests], right)


def logistic(rows, ceilings, right):
    """Fit weights under which an answer's chance of being right is its ceiling times a logistic function."""
    statistics = np.array([np.hstack(list(row.values())) for row in rows])

    def loss(weights):
        chances = expit(statistics @ weights) * ceilings
        return -np.log(np.where(right, chances, 1 - chances) + 1e-9).sum() + 0.1 * weights @ weights

    return dict(zip(rows[0], minimize(loss, np.zeros(statistics.shape[1])).x.tolist(), strict=True))


def is_right(one, terms):
    return one.judgements.get(terms, (False,))[0]


def fitted(examples, kind, given):
    """Return the weights, and each example's answers under weights that were fitted without its source."""
    weights_from, choices = fitted_gains(examples, given) if kind == "gains" else fitted_score(examples, kind)
    sources = sorted({one.source for one in examples})
    folds = [sources.index(one.source) % FOLDS for one in examples]
    others = ([own for own, at in zip(choices, folds, strict=True) if at != fold] for fold in range(FOLDS))
    by_fold = list(map(weights_from, others))
    answers = [
        score.distinct_rules(score.beam_search(one.pool, by_fold[at], MOST_TERMS[kind]), one.pool)
        for one, at in zip(examples, folds, strict=True)
    ]
    return {"score": weights_from(choices), "calibration": fitted_calibration(examples, answers)}, answers


def report(title, examples, answers):
    proposed = np.mean([any(fits for fits, _ in one.judgements.values()) for one in examples])
    right = [[is_right(one, answer.terms) for answer in own] for one, own in zip(examples, answers, strict=True)]
    first, three = (np.mean([any(own[:count]) for own in right]) for count in (1, 3))
    print(f"{title}: right among the proposals {proposed:.0%}, first {first:.0%}, in the top three {three:.0%}")


def weights_for(kind, tasks, arguments, shipped):
    jobs = (joblib.delayed(examples_of)(*task, kind, arguments.keep, arguments.measure_again) for task in tasks)
    examples = [one for some in joblib.Parallel(arguments.workers)(jobs) for one in some]
    weights, answers = fitted(examples, kind, shipped["bad"]["score"])
    if kind == "gains":
        weights["score"][PROVISIONAL_ODDS] = 1.0  # which is log odds already
    else:
        weights = {"screen": fitted_screen(examples, list(shipped[kind]["screen"]), kind)} | weights
    report(f"For the evidence '{kind}', with each source left out", examples, answers)
    return {part: {name: round(one, 3) + 0.0 for name, one in own.items()} for part, own in weights.items()}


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
    tasks = [(partial(stored_task, file), file.stem) for file in files]
    tasks += [(partial(written_task, plant), plant.__name__) for plant in written_plants()]
    arguments.keep.mkdir(parents=True, exist_ok=True)
    weights = dict(score.shipped_weights())
    for kind in arguments.evidence:
        weights[kind] = weights_for(kind, tasks, arguments, weights)
    WEIGHTS.write_text(json.dumps(weights, indent=1) + "\n")


if __name__ == "__main__":
    main()
