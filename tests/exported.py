"""Run what `icrl export` wrote, as its user would. Episodes are of one length, and each array has a row for each.

Each runner gives an array of (episodes, steps, 1 + terms): the verdict, and then the margins.
"""

import ctypes
import re
import runpy
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime

from icrl.language.judging import ALLOWED, FORBIDDEN, UNKNOWN, judge_episodes

STRICT = ("gcc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror")


def in_batch(rule, columns, dt):
    count, length = np.shape(dt)
    flat = {name: np.ravel(values) for name, values in columns.items()}
    judgement = judge_episodes(rule.on(list(columns)), flat, np.tile(np.arange(length), count), np.ravel(dt))
    return np.column_stack([judgement.verdict, *judgement.margins]).reshape(count, length, -1)


def compiled(folder, flags=STRICT):
    """All the sources of a folder as one library. As one unit, they take a fraction of the time."""
    (folder / "all.inc").write_text("".join(f'#include "{source.name}"\n' for source in folder.glob("*.c")))
    command = [*flags, "-shared", "-fPIC", "-x", "c", "all.inc", "-o", "all.so", "-lm"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0 and not result.stderr, result.stderr[:3000]
    return ctypes.CDLL(str(folder / "all.so"))


def in_c(library, header, columns, dt):
    text = Path(header).read_text()
    members = re.findall(r"^    double (\w+);", text, re.MULTILINE)
    cells, terms = (int(re.search(pattern, text)[1]) for pattern in (r"cells\[(\d+)", r"_TERMS (\d+)"))

    class Result(ctypes.Structure):
        _fields_ = (("verdict", ctypes.c_int), ("margins", ctypes.c_double * terms))

    step = getattr(library, f"{Path(header).stem}_step")
    step.restype, rows = Result, []
    for episode, ticks in enumerate(dt):
        state = (ctypes.c_double * cells)()
        for at, tick in enumerate(ticks):
            inputs = (ctypes.c_double * len(members))(*(columns[name][episode][at] for name in members))
            result = step(state, inputs, *([ctypes.c_double(tick)] if "double dt)" in text else []))
            rows.append([(UNKNOWN, FORBIDDEN, ALLOWED)[result.verdict], *result.margins])
    return np.reshape(rows, (*np.shape(dt), -1))


def _stepped(run, names, state_size, columns, dt):
    """`run` takes the inputs of one step of every episode, and gives the outputs in order."""
    signals, state, steps = {**columns, "dt": dt}, [np.zeros((len(dt), state_size))], []
    for at in range(np.shape(dt)[1]):
        given = {name: state[0] if name == "state" else np.array(signals[name], float)[:, at] for name in names}
        verdict, margins, *state = run(given)
        steps.append(np.column_stack([verdict, margins]))
    return np.stack(steps, axis=1)


def in_casadi(file, columns, dt):
    module = runpy.run_path(str(file))
    step = module["step"].map(len(dt))

    def run(given):
        return [one.full().T for one in step.call([np.atleast_2d(values.T) for values in given.values()])]

    return _stepped(run, module["INPUTS"], module["STATE_SIZE"], columns, dt)


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options)


def in_onnx(model, columns, dt):
    session = session_of(model)
    shapes = {one.name: one.shape for one in session.get_inputs()}
    return _stepped(lambda given: session.run(None, given), shapes, shapes.get("state", [0, 0])[1], columns, dt)


def in_rtamt(text, columns, online=False):
    """The robustness of each step of one episode."""
    import rtamt

    specification = rtamt.StlDiscreteTimeSpecification()
    specification.spec = text
    if period := re.search(r'set_sampling_period\((\d+), "(\w+)"\)', text):
        specification.set_sampling_period(int(period[1]), period[2])
    specification.parse()
    signals = {name: list(map(float, values)) for name, values in columns.items()}
    steps = list(range(len(next(iter(signals.values())))))
    if online:
        return np.array([specification.update(at, [(name, signals[name][at]) for name in signals]) for at in steps])
    return np.array(specification.evaluate({"time": steps, **signals}))[:, 1]
