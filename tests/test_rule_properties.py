"""On random rules: printing and parsing gives the same tree, and every way of judging gives the same answers."""

from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from exported import STRICT, compiled, in_batch, in_c, in_casadi, in_onnx, in_rtamt
from random_rules import INEXACT, INPUTS, TIMERS, Grammar, episodes, operators_in

import icrl
from icrl.language import tree
from icrl.language.backends import Arrays
from icrl.language.interpreter import Interpreter
from icrl.language.judging import ALLOWED, FORBIDDEN, UNKNOWN, judge, judge_step
from icrl.language.operators import OPERATORS
from icrl.language.parser import Parser
from icrl.language.past import WholeEpisodes
from icrl.language.printer import text
from icrl.language.program import program_of
from icrl.language.reading import parse_rule

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))]
POWER = OPERATORS["**"]
NOT_IN_STL = {"log", "floor", "sign", "total", "integral", "decayed"} | (INEXACT - {"**", "exp"})


def test_printing_and_parsing_gives_the_same_tree():
    grammar = Grammar(np.random.default_rng(0), mixed=0.3)
    for depth in [1, 2, 3, 4] * 500:
        node = grammar.operand(depth)
        assert Parser(text(node)).whole() == node, text(node)


def test_and_so_does_a_whole_file():
    rules = Grammar(np.random.default_rng(0)).rules(5, depth=3)
    assert operators_in(rules) == set(OPERATORS)
    for rule in rules:
        assert parse_rule(rule.file_text()) == rule, rule.file_text()


def written(rule, folder, name):
    (file := folder / f"{name}.rule").write_text(rule.file_text())
    return file


def step_by_step(rule, columns, dt):
    bound, rows = rule.on(INPUTS), []
    for episode, ticks in enumerate(dt):
        cells = None
        for at, tick in enumerate(ticks):
            judgement, cells = judge_step(bound, {name: columns[name][episode, at] for name in INPUTS}, tick, cells)
            rows.append([judgement.verdict, *judgement.margins])
    return np.reshape(rows, (*dt.shape, -1))


def interpreted(rule, columns, dt):
    program = program_of(rule.on(INPUTS))
    interpreter, rows = Interpreter(program.instructions), []
    for episode, ticks in enumerate(dt.tolist()):
        cells = None
        for at, tick in enumerate(ticks):
            values = interpreter.run({name: columns[name].item(episode, at) for name in INPUTS}, tick, cells)
            cells = [values[place] for place in program.next_cells]
            rows.append([values[place] for place in (program.verdict, *program.margins)])
    return np.reshape(rows, (*dt.shape, -1))


def answers(rules, logs, folder, flags=STRICT):
    """For each rule, what each way of judging says of its log."""
    files = [written(rule, folder, f"r{at}") for at, rule in enumerate(rules)]
    headers = [icrl.export(file, folder, "c", name=file.stem)["header"] for file in files]
    library = compiled(folder, flags)
    for rule, log, file, header in zip(rules, logs, files, headers, strict=True):
        out, steps = folder / file.stem, (log.columns, log.dt)
        yield {
            "steps": step_by_step(rule, *steps),
            "stream": interpreted(rule, *steps),
            "c": in_c(library, header, *steps),
            "casadi": in_casadi(icrl.export(file, out, "casadi")["casadi"], *steps),
            "onnx": in_onnx(icrl.export(file, out, "onnx")["rule"], *steps),
        }


def with_bad_ticks(log, rng):
    """A clock that stood still, and one that was not read."""
    times = log.times.copy()
    times[-1, 3], times[-2, rng.integers(times.shape[1])] = times[-1, 2], np.nan
    return log._replace(times=times)


@pytest.mark.parametrize("seed", SEEDS)
def test_where_arithmetic_is_exact_all_agree_to_the_bit(seed, tmp_path):
    rng = np.random.default_rng(seed)
    rules = Grammar(rng, OPERATORS.keys() - INEXACT).rules(1, depth=2 + seed % 2)
    logs, seen = [with_bad_ticks(episodes(rng), rng) for _ in rules], []
    assert operators_in(rules) == OPERATORS.keys() - INEXACT
    flags = (*STRICT, "-std=gnu99", "-O2", "-march=native") if seed == 2 else STRICT  # which may fuse a*b + c
    for rule, log, found in zip(rules, logs, answers(rules, logs, tmp_path, flags), strict=True):
        seen.append(expected := in_batch(rule, log.columns, log.dt))
        for way, values in found.items():
            np.testing.assert_array_equal(values, expected, f"{way}: {rule}")
    verdicts = np.concatenate([one[..., 0].ravel() for one in seen])
    margins = np.concatenate([one[..., 1:].ravel() for one in seen])
    assert all((verdicts == one).mean() > 0.05 for one in (ALLOWED, FORBIDDEN, UNKNOWN))
    assert (margins == 0).mean() > 0.02 and (margins == -1e-30).mean() > 0.02 and np.isinf(margins).any()


class Blurred(Arrays):
    """As another library might compute: its inexact functions are off in their last digits."""

    def __init__(self, like, rng):
        super().__init__(like)
        self.rng = rng

    def blurred(self, values):
        return values * (1 + 1e-14 * self.rng.choice([-1, 1], self._like.shape))

    def __getattr__(self, name):
        function = super().__getattr__(name)
        return (lambda *values: self.blurred(function(*values))) if name in INEXACT else function


def is_close(found, expected):
    return np.isclose(found, expected, rtol=1e-8, atol=1e-10, equal_nan=True) & ((found < 0) == (expected < 0))


def is_settled(rule, log, monkeypatch):
    """For each step, whether its answers are the same however an inexact function rounds."""
    expected, rng = in_batch(rule, log.columns, log.dt), np.random.default_rng(0)
    flat, steps = {name: one.ravel() for name, one in log.columns.items()}, np.indices(log.dt.shape)[1].ravel()
    xp, settled = Blurred(np.zeros(len(steps)), rng), np.ones(log.dt.shape, bool)
    power = replace(OPERATORS["**"], value=lambda xp, base, exponent: xp.blurred(POWER.value(xp, base, exponent)))
    with monkeypatch.context() as patch, np.errstate(all="ignore"):
        patch.setitem(OPERATORS, "**", power)
        for _ in range(12):
            margins = judge(xp, rule.on(INPUTS), flat, WholeEpisodes(steps, log.dt.ravel())).margins
            found = np.column_stack(list(map(xp.spread, margins))).reshape(*log.dt.shape, -1)
            settled &= is_close(found, expected[..., 1:]).all(-1)
    return settled


@pytest.mark.parametrize("seed", SEEDS)
def test_with_inexact_functions_all_agree_unless_a_last_digit_decides(seed, tmp_path, monkeypatch):
    rng = np.random.default_rng(seed)
    rules = [Grammar(rng).rule(name, depth) for name in sorted(INEXACT) for depth in (1, 2 + seed % 2)]
    logs, shares = [episodes(rng, count=4) for _ in rules], []
    for rule, log, found in zip(rules, logs, answers(rules, logs, tmp_path), strict=True):
        expected, settled = in_batch(rule, log.columns, log.dt), is_settled(rule, log, monkeypatch)
        shares.append(settled.mean())
        for way, values in found.items():
            assert is_close(values, expected)[settled].all(), f"{way}: {rule}"
    assert np.mean(shares) > 0.95


def test_all_agree_on_the_sign_of_a_zero_and_on_roots_of_what_is_negative(tmp_path):
    """Random rules seldom divide by such a zero, which then decides between two infinities."""
    ends = [0.0, -0.0, -np.inf, np.inf, np.nan, -1, 1, 2]
    log = episodes(np.random.default_rng(0), 8, 8)
    log.columns["x"], log.columns["y"] = np.meshgrid(ends, ends)
    divisors = "x**0.5; x**y; total(-x); decayed(x*y, 2); rate(x*y); min(x, y); max(x, y); sqrt(x); previous(x)"
    rule = parse_rule("; ".join(f"1/{divisor} >= 0" for divisor in divisors.split(";")))
    [found] = answers([rule], [log], tmp_path)
    for way, values in found.items():
        np.testing.assert_allclose(values, in_batch(rule, log.columns, log.dt), rtol=1e-12, err_msg=way)


def streamed(file, log):
    monitor, verdicts = icrl.Monitor(file, dt=0.1), np.zeros(log.times.shape)
    for episode, at in np.ndindex(verdicts.shape):
        if at == 0:
            monitor.reset()
        step = {name: values[episode, at] for name, values in log.columns.items()}
        said = {one["verdict"] for one in monitor.step(step, time=log.times[episode, at])}
        verdicts[episode, at] = FORBIDDEN if "forbidden" in said else UNKNOWN if said else ALLOWED
    return verdicts


@pytest.mark.parametrize("seed", SEEDS)
def test_the_streaming_monitor_agrees(seed, tmp_path):
    rng = np.random.default_rng(seed)
    for rule in Grammar(rng, OPERATORS.keys() - INEXACT).rules(1):
        # With a `step`, a term that counts rows would refuse so unsteady a clock.
        rule, log = replace(rule, step=None), episodes(rng, count=2)
        expected, found = in_batch(rule, log.columns, log.dt)[..., 0], streamed(written(rule, tmp_path, "r"), log)
        # A stream learns only from its second step how long the first was, and until then takes the usual time.
        opening = in_batch(rule, log.columns, np.full(log.dt.shape, 0.1))[:, 0, 0]
        np.testing.assert_array_equal(found, np.column_stack([opening, expected[:, 1:]]), str(rule))


@pytest.mark.filterwarnings("ignore:.*could not be judged")
@pytest.mark.parametrize("seed", SEEDS)
def test_the_monitor_of_a_csv_file_agrees(seed, tmp_path):
    rng = np.random.default_rng(seed)
    log = episodes(rng, count=4, length=20)
    log = log._replace(times=np.round(log.times * 1024) / 1024)  # which text holds exactly, as it does the values
    log = log._replace(columns={name: np.round(values * 64) / 64 for name, values in log.columns.items()})
    numbers = np.indices(log.times.shape)[0]
    table = {"episode": numbers, "time": log.times, **log.columns}
    pd.DataFrame({name: values.ravel() for name, values in table.items()}).to_csv(tmp_path / "log.csv", index=False)

    def covered(stretches):
        rows = np.zeros(log.times.shape, bool)
        for one in stretches:
            rows |= (numbers == int(one["episode"])) & (one["start"] <= log.times) & (log.times <= one["end"])
        return rows

    for rule in Grammar(rng, OPERATORS.keys() - INEXACT).rules(1)[-10:]:  # most of these have a memory
        events = icrl.monitor(written(rule, tmp_path, "r"), tmp_path / "log.csv")
        verdicts = in_batch(rule, log.columns, log.dt)[..., 0]
        ends = [one | {"start": one[end], "end": one[end]} for one in events for end in ("start", "end")]
        # An event bridges a brief return to the bound, so only its ends must be forbidden.
        assert covered(events)[verdicts == FORBIDDEN].all() and (verdicts[covered(ends)] == FORBIDDEN).all(), rule
        np.testing.assert_array_equal(covered(events.unjudged), verdicts == UNKNOWN, str(rule))


def has_only_finite_values(rule, columns):
    """RTAMT raises an error where a part of a formula has none. A timer is no number there."""
    bound, length = rule.on(INPUTS), len(columns["x"])
    with np.errstate(all="ignore"):
        steps = judge(Arrays(np.zeros(length)), bound, columns, WholeEpisodes(np.arange(length), np.float64(0.1)))
        nodes = [node for term in bound.terms for node in tree.walk(term, bound.definitions)]
        return all(np.isfinite(steps.evaluation.value(one)).all() for one in nodes if not tree.is_call(one, *TIMERS))


@pytest.mark.parametrize("seed", SEEDS)
def test_rtamt_agrees_on_the_operators_that_it_has(seed, tmp_path):
    pytest.importorskip("rtamt")
    rng, tried, ties = np.random.default_rng(seed), [], 0
    grammar = Grammar(rng, OPERATORS.keys() - NOT_IN_STL, mixed=0)
    functions = cycle(grammar.functions)
    while len(tried) < 2 * len(grammar.functions) or ties < 50 or operators_in(tried) < OPERATORS.keys() - NOT_IN_STL:
        rule, log, specification = next_for_stl(grammar, next(functions), tmp_path / str(len(tried)))
        columns = {name: values[0] for name, values in log.columns.items()}
        expected = in_batch(rule, log.columns, np.full(log.times.shape, 0.1))[0]
        robustness, margin = in_rtamt(specification, columns), expected[:, 1:].min(1)
        np.testing.assert_array_equal(in_rtamt(specification, columns, online=True), robustness, str(rule))
        used = operators_in([rule])
        # These are written with other arithmetic, which may round a tie otherwise.
        decided = abs(margin) > 1e-9 if used & {"curve", "**", "exp"} else np.ones(len(margin), bool)
        np.testing.assert_array_equal((robustness < 0)[decided], (expected[:, 0] == FORBIDDEN)[decided], str(rule))
        if used.isdisjoint({"where", *TIMERS}):
            np.testing.assert_allclose(robustness, margin, rtol=1e-9, atol=1e-9, err_msg=str(rule))
        tried.append(rule)
        ties += (abs(margin[decided]) <= 1e-30).sum()


def next_for_stl(grammar, function, folder):
    """A rule, a log on which all its parts have values, and its specification."""
    folder.mkdir()
    while True:
        rule, log = grammar.rule(function), episodes(grammar.rng, count=1, length=16, odd=0)
        if function in ("sqrt", "/", "**"):
            log = log._replace(columns={name: abs(values) + 0.5 for name, values in log.columns.items()})
        if has_only_finite_values(rule, {name: values[0] for name, values in log.columns.items()}):
            try:
                return rule, log, Path(icrl.export(written(rule, folder, "r"), folder, "stl")["stl"]).read_text()
            except icrl.InputError as refusal:
                assert "but in a comparison" in str(refusal)  # of a timer inside a formula
