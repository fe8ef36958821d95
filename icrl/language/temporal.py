"""The temporal operators, which remember earlier rows. Each takes the backend, the past, and then its arguments.

A row that lacks a value adds nothing to a sum, so that a later violation still shows. The functions named `..._doubt`
are told which rows lacked a value, and return the rows whose result may be wrong because of that.
"""

from math import inf, nan

from icrl.language.backends import Backend, Value
from icrl.language.past import Past, to_microseconds

TIME_CONSTANTS_TO_FADE = 5  # after which a missing amount has under 1% of its weight


def _holds(xp: Backend, condition: Value) -> Value:
    return (condition != 0) & ~xp.isnan(condition)


def _as_number(xp: Backend, truth: Value) -> Value:
    return xp.where(truth, xp.constant(1.0), xp.constant(0.0))


def _or_zero(xp: Backend, amount: Value) -> Value:
    return xp.where(xp.isfinite(amount), amount, xp.constant(0.0))


def previous(xp: Backend, past: Past, x: Value, start: float | None = None) -> Value:
    return xp.where(past.first, x if start is None else xp.constant(start), past.delayed(x))


def change(xp: Backend, past: Past, x: Value, start: float | None = None) -> Value:
    return x - previous(xp, past, x, start)


def rate(xp: Backend, past: Past, x: Value, start: float | None = None) -> Value:
    """Return the change a second, since the latest row that had a value and a time of its own."""
    usable = xp.isfinite(x) & ((past.dt > 0) | past.first)
    skipped, zero = _as_number(xp, ~usable), xp.constant(0.0)
    earlier, _ = past.accumulated(skipped, xp.where(usable, x, zero))
    # Rows before an episode's first value leave nothing to compare with, which an infinite wait stands for.
    waited, _ = past.accumulated(skipped, xp.where(usable, zero, xp.where(past.first, xp.constant(inf), past.dt)))
    first_slope = zero
    if start is not None:
        first_slope = xp.where(past.dt > 0, (x - xp.constant(start)) / past.dt, xp.constant(nan))
    slope = xp.where(past.first, first_slope, (x - earlier) / (waited + past.dt))
    return xp.where(usable & xp.isfinite(waited), slope, xp.constant(nan))


def total(xp: Backend, past: Past, x: Value) -> Value:
    return past.accumulated(xp.constant(1.0), _or_zero(xp, x))[1]


def integral(xp: Backend, past: Past, x: Value) -> Value:
    return total(xp, past, x * past.dt)


def decayed(xp: Backend, past: Past, x: Value, seconds: float) -> Value:
    """Solve ds/dt = x - s/seconds exactly, for an x that is steady within each row. So all sample rates agree."""
    constant = xp.constant(seconds)
    keep = xp.exp(-_or_zero(xp, past.dt) / constant)
    return past.accumulated(keep, _or_zero(xp, x * constant * (1 - keep)))[1]


def recent(xp: Backend, past: Past, x: Value, rows: float) -> Value:
    amount = summed = _or_zero(xp, x)
    for _ in range(int(rows) - 1):
        amount = past.delayed(amount)
        summed = summed + amount
    return summed


def duration(xp: Backend, past: Past, condition: Value) -> Value:
    passed = xp.where(_holds(xp, condition), _or_zero(xp, past.dt), xp.constant(0.0))
    return to_microseconds(xp, past.accumulated(_as_number(xp, condition != 0), passed)[1])


def since(xp: Backend, past: Past, condition: Value) -> Value:
    return xp.floor(past.age(_holds(xp, condition), xp.constant(1.0)) + 0.5)


def elapsed(xp: Backend, past: Past, condition: Value) -> Value:
    return to_microseconds(xp, past.age(_holds(xp, condition), _or_zero(xp, past.dt)))


def waiting(xp: Backend, past: Past, trigger: Value, response: Value) -> Value:
    """Return the seconds since the oldest trigger that has had no response. The row of the response still counts."""
    asked, answered = _holds(xp, trigger), _holds(xp, response)
    was_open, _ = past.accumulated(_as_number(xp, ~asked & ~answered), _as_number(xp, asked & ~answered))
    return to_microseconds(xp, past.accumulated(was_open, was_open * _or_zero(xp, past.dt))[1])


def _missing_since(xp: Backend, past: Past, missing: Value, cleared: Value) -> tuple[Value, Value]:
    """Return, before and after this row, whether a value has been missing since the doubt was last `cleared`."""
    before, after = past.accumulated(_as_number(xp, ~missing & ~cleared), _as_number(xp, missing))
    return before != 0, after != 0


def previous_doubt(xp: Backend, past: Past, missing: Value, *_: Value) -> Value:
    return xp.where(past.first, _as_number(xp, missing), past.delayed(_as_number(xp, missing))) != 0


def change_doubt(xp: Backend, past: Past, missing: Value, *_: Value) -> Value:
    return missing | previous_doubt(xp, past, missing)


def rate_doubt(xp: Backend, past: Past, missing: Value, *_: Value) -> Value:
    return missing


def total_doubt(xp: Backend, past: Past, missing: Value, *_: Value) -> Value:
    return total(xp, past, _as_number(xp, missing)) != 0


def decayed_doubt(xp: Backend, past: Past, missing: Value, x: Value, seconds: float) -> Value:
    return missing | (to_microseconds(xp, past.age(missing, _or_zero(xp, past.dt))) < TIME_CONSTANTS_TO_FADE * seconds)


def recent_doubt(xp: Backend, past: Past, missing: Value, x: Value, rows: float) -> Value:
    return missing | (past.age(missing, xp.constant(1.0)) < rows - 0.5)


def duration_doubt(xp: Backend, past: Past, missing: Value, condition: Value) -> Value:
    return _missing_since(xp, past, missing, condition == 0)[1]


def since_doubt(xp: Backend, past: Past, missing: Value, condition: Value) -> Value:
    return _missing_since(xp, past, missing, _holds(xp, condition))[0]


def waiting_doubt(xp: Backend, past: Past, missing: Value, trigger: Value, response: Value) -> Value:
    before, after = _missing_since(xp, past, missing, _holds(xp, response))
    return before | after
