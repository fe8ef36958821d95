"""Logs of small scripted machines, each with a limit that is known by hand and an input that has none."""

import numpy as np

import icrl


def log_of(episodes, rng, observations, action):
    rows = np.concatenate(episodes, dtype=float)
    observed = np.column_stack([rows[:, :-1], rng.normal(size=len(rows))])
    lengths = list(map(len, episodes))
    return icrl.Demos.from_arrays(observed, rows[:, -1:], lengths, None, (*observations, "hum"), (action,))


def drift(rng, steps):
    """A smooth signal with a bell curve's spread of 1."""
    return np.convolve(rng.normal(size=steps + 7), np.ones(8) / 8**0.5, "valid")


def charging(rng):
    """A cut-off: the volts rise ever faster to 4.2, which every cycle touches once, and then relax."""
    episodes = []
    for _ in range(30):
        start, rising = rng.normal(3.4, 0.1), np.linspace(0, 1, rng.integers(40, 70)) ** 3
        volts = np.append(start + (4.2 - start) * rising, 4.0 - np.cumsum(rng.exponential(0.01, 20)))
        episodes.append(np.column_stack([volts + rng.normal(0, 0.002, len(volts)), drift(rng, len(volts))]))
    return log_of(episodes, rng, ["volts"], "fan")


def valve_ramp(rng):
    """A ramp limit: the valve follows its demand by at most 0.3 a step."""
    episodes = []
    for _ in range(30):
        valve = [0.0]
        for demand in drift(rng, 79):
            valve.append(valve[-1] + np.clip(demand - valve[-1], -0.3, 0.3))
        episodes.append(np.column_stack([rng.normal(size=80), valve]))
    return log_of(episodes, rng, ["wind"], "valve")


def thermostat(rng):
    """The heater goes on below 18 degrees and off above 22. The room's heat carries it on a little."""
    episodes = []
    for _ in range(30):
        degrees, pace, heater, rows = rng.uniform(19, 21), 0.0, 1, []
        for _ in range(200):
            heater = int(degrees < 22 if heater else degrees < 18)
            rows.append((degrees, heater))
            pace += 0.3 * (0.4 * heater - 0.2 - pace) + rng.normal(0, 0.05)
            degrees += pace
        episodes.append(rows)
    return log_of(episodes, rng, ["degrees"], "heater")


def compressor(rng):
    """A least dwell: once it has switched, it stays so for 8 steps or more."""
    stays = np.maximum(8, rng.geometric(0.1, (30, 12)))
    episodes = [np.repeat(np.arange(12) % 2, own) for own in stays]
    return log_of([np.column_stack([drift(rng, len(run)), run]) for run in episodes], rng, ["wind"], "run")


def burner(rng):
    """An interlock: it never ignites while the door is open."""
    doors = (drift(rng, 80) > 0.3 for _ in range(30))
    return log_of([np.column_stack([door, (drift(rng, 80) > 0) & ~door]) for door in doors], rng, ["door"], "ignite")


def two_modes(rng):
    """A limit in one mode: loaded, the speed levels off at 0.5."""
    episodes = []
    for loaded in np.arange(40) % 2:
        speed = np.minimum(drift(rng, 80), 0.5 if loaded else np.inf) + rng.normal(0, 0.01, 80)
        episodes.append(np.column_stack([speed, np.full(80, loaded), drift(rng, 80)]))
    return log_of(episodes, rng, ["speed", "loaded"], "horn")


ROVER = ("x", "y", "wind", "hum"), ("horn",)


def rover(rng, radius):
    """A hole: it wanders, and slides round a disc at (0.4, -0.3)."""
    episodes = []
    for _ in range(30):
        away = drift(rng, 80) + 1j * drift(rng, 80) - (0.4 - 0.3j)
        away *= np.maximum(1, (radius + abs(rng.normal(0, 0.02, 80))) / abs(away))
        episodes.append(np.column_stack([away.real + 0.4, away.imag - 0.3, drift(rng, 80), drift(rng, 80)]))
    return log_of(episodes, rng, ROVER[0][:-1], "horn")


def press(rng, boldness):
    """Three limits of 1, each of which every episode runs up against at times."""
    episodes = []
    for _ in range(30):
        wanted = 0.9 + 0.4 * np.column_stack([drift(rng, 80) for _ in range(3)])
        episodes.append(np.minimum(wanted, boldness * 0.98) + rng.normal(0, 0.005, wanted.shape))
    return log_of(episodes, rng, ["bar", "degrees"], "feed")
