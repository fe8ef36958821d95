"""A `.rule` file as C, CasADi, STL and ONNX: values by hand, awkward names, and what is refused."""

import runpy
import subprocess
from pathlib import Path

import casadi
import numpy as np
import onnx
import pytest
from exported import STRICT, compiled, in_c, in_casadi, in_onnx, in_rtamt, session_of

import icrl
from icrl.language.judging import ALLOWED, FORBIDDEN, UNKNOWN

NAN, INF = np.nan, np.inf


@pytest.fixture
def export(tmp_path):
    def exported(text, format, **options):
        (tmp_path / "own.rule").write_text(text, encoding="utf-8")
        return icrl.export(tmp_path / "own.rule", tmp_path / format, format, **options)

    return exported


@pytest.fixture
def everywhere(export, tmp_path):
    """The verdicts and margins of one episode, from each of C, CasADi and ONNX."""

    def judged(text, columns, dt=0.1, **options):
        columns = {name: np.array([values], float) for name, values in columns.items()}
        steps = columns, np.full(next(iter(columns.values())).shape, dt)
        header = export(text, "c", **options)["header"]
        return [
            in_c(compiled(tmp_path / "c"), header, *steps)[0],
            in_casadi(export(text, "casadi", **options)["casadi"], *steps)[0],
            in_onnx(export(text, "onnx", **options)["rule"], *steps)[0],
        ]

    return judged


def test_verdicts_and_margins_by_hand(everywhere):
    text = "gap/speed >= 1.5\nspeed < 20\nduration(speed > 15) <= 1\ninput gap from 0 to 100"
    columns = {"gap": [30, 15, 0, 200, NAN, 40, 40, 40], "speed": [10, 10, 0, 10, 25, 20, 16, 10]}
    expected = [
        [ALLOWED, 1.5, 10, 1],
        [ALLOWED, 0, 10, 1],
        [UNKNOWN, NAN, 20, 1],
        [UNKNOWN, 18.5, 10, 1],
        [FORBIDDEN, NAN, -5, 0.5],
        [FORBIDDEN, 0.5, -1e-30, 0],
        [FORBIDDEN, 1, 4, -0.5],
        [ALLOWED, 2.5, 10, 1],
    ]
    for found in everywhere(text, columns, dt=0.5):
        np.testing.assert_array_equal(found, expected)


def test_time_that_runs_backwards_refills_no_budget(everywhere):
    for found in everywhere("integral(flow) <= 9", {"flow": [1, 1]}, dt=-1):
        assert found[:, 0].tolist() == [UNKNOWN, UNKNOWN]


def test_the_members_of_a_group_are_named_and_a_blank_one_hides_no_other(everywhere, export):
    columns = {"lidar_0": [3, NAN, NAN, INF], "lidar_1": [2, 2, 0.25, 4]}
    for found in everywhere("min(lidar_*) >= 1", columns, inputs=["lidar_0,Lidar 1"]):
        np.testing.assert_array_equal(found, [[ALLOWED, 1], [UNKNOWN, NAN], [FORBIDDEN, -0.75], [ALLOWED, 3]])
    with pytest.raises(icrl.InputError, match=r"no input fits lidar_\*"):
        export("min(lidar_*) >= 1", "stl")
    with pytest.raises(icrl.InputError, match="no term uses the input 'lidr_1'"):
        export("min(lidar_*) >= 1", "stl", inputs=["lidar_0", "lidr_1"])


def test_angles_are_right_on_the_cut_and_to_the_last_digits(everywhere):
    ends = [0.0, -0.0, 1, -1, 1e-9, -0.999999, 1e6, INF, -INF, NAN]
    x, y = (
        np.append(one, np.random.default_rng(0).uniform(-1, 1, 50)[::way])
        for one, way in zip(np.meshgrid(ends, ends), (1, -1), strict=True)
    )
    with np.errstate(all="ignore"):
        expected = np.column_stack([np.arctan2(y, x), np.arctan(y), np.arcsin(x), np.arccos(x), np.tan(y)])
    text = "arctan2(y, x) >= 0; arctan(y) >= 0; arcsin(x) >= 0; arccos(x) >= 0; tan(y) >= 0"
    for found in everywhere(text, {"x": x, "y": y}):
        np.testing.assert_allclose(found[:, 1:], expected, rtol=1e-15)


AWKWARD = """
input double [*/ x /* \\] from 0 to 9
input errno [??/]
input größe [°C \"\"\" \u2028 \x0c $name {0}]
double + errno + größe + state + verdict + dt + time + s + double_ + __linux__ + _in <= 100
rate(state) <= 1
step 1 s
"""


def test_no_name_or_unit_means_anything_else_in_a_generated_file(export, tmp_path):
    own = {"errno": 2, "gru00f6u00dfe": 4, "state": 8, "verdict": 0.5, "dt": 0.25, "time": 16, "s": 32}
    own |= {"double": 1, "double_": 0.125, "in__linux__": 0.0625, "_in": 10}
    margin = 100 - sum(own.values())

    def given(**renamed):
        return {renamed.get(name, name): [[value]] for name, value in own.items()}

    header = export(AWKWARD, "c")["header"]
    library = compiled(tmp_path / "c", (*STRICT, "-include", "errno.h"))
    in_ports = given(state="state_", verdict="verdict_", dt="dt_")
    assert in_c(library, header, given(double="double__", errno="errno_"), [[1]]).tolist() == [[[ALLOWED, margin, 1]]]
    assert in_casadi(export(AWKWARD, "casadi")["casadi"], in_ports, [[1]]).tolist() == [[[ALLOWED, margin, 1]]]
    assert in_onnx(export(AWKWARD, "onnx")["rule"], in_ports, [[1]]).tolist() == [[[ALLOWED, margin, 1]]]
    pytest.importorskip("rtamt")
    columns = {name: values[0] * 2 for name, values in given(time="time_", s="s_").items()}
    assert in_rtamt(Path(export(AWKWARD, "stl")["stl"]).read_text(), columns).tolist() == [1, 1]


def test_c_is_not_allowed_by_default_links_beside_another_rule_and_refuses_fast_math(export, tmp_path):
    export("speed <= 20", "c", name="van")
    export("total(dose) <= 2", "c", name="pump")
    (tmp_path / "c" / "main.c").write_text("""
        #include "pump.h"
        #include "van.h"
        int main(void) {
            static van_result never_filled;
            van_state none = {{0}};
            pump_state state = {{0}};
            van_inputs slow = {.speed = 9};
            pump_inputs dose = {.dose = 1.5};
            return never_filled.verdict != VAN_UNKNOWN || van_step(&none, &slow).verdict != VAN_ALLOWED
                || pump_step(&state, &dose).margins[0] != 0.5 || pump_step(&state, &dose).verdict != PUMP_FORBIDDEN;
        }
    """)
    subprocess.run([*STRICT, "-O2", "main.c", "van.c", "pump.c", "-o", "main", "-lm"], cwd=tmp_path / "c", check=True)
    assert subprocess.run([tmp_path / "c" / "main"]).returncode == 0
    for flag in ("-ffast-math", "-ffinite-math-only"):
        refused = subprocess.run([*STRICT, flag, "-c", "van.c"], cwd=tmp_path / "c", capture_output=True, text=True)
        assert refused.returncode and "Fast math drops the tests for NaN" in refused.stderr


def casadi_step(export, text):
    return runpy.run_path(export(text, "casadi")["casadi"])["step"]


def test_casadi_has_gradients_on_the_bound_and_beside_a_formula_without_a_value(export):
    terms = "x <= 2*y; x < 2*y; min(x, 9) <= 2*y where y > 0; y/x >= 0.1 where x > 0; hypot(x, y) <= 3"
    step, point = casadi_step(export, terms), casadi.MX.sym("point", 2)
    margins = step(x=point[0], y=point[1])["margins"]
    gradients = casadi.Function("gradients", [point], [casadi.gradient(margins[at], point) for at in range(5)])
    for x in (2 - 1e-12, 2, 2 + 1e-12):
        assert [one.full().ravel().tolist() for one in gradients([x, 1])[:3]] == [[-1, 2]] * 3
    assert np.isfinite(gradients([0, 0])).all()
    assert step(x=1)["verdict"] == UNKNOWN  # CasADi would take an input that is left out for 0
    assert casadi.GlobalOptions.getSimplificationOnTheFly()


@pytest.mark.parametrize("expand", [False, True])
def test_an_mpc_drives_up_to_each_bound_and_no_further(export, expand):
    text = "gap/speed >= 1.5 where speed > 0\nspeed <= 12\nabs(rate(speed, 0)) <= 4\nintegral(speed) <= 999"
    step, opti, dt = casadi_step(export, text), casadi.Opti(), 0.5
    speeds, gap, state, margins = opti.variable(20), 40, np.zeros(step.size1_in("state")), []
    for at in range(20):
        gap += (6 - speeds[at]) * dt
        judged = step(gap=gap, speed=speeds[at], dt=dt, state=state)
        state = judged["next_state"]
        margins.append(judged["margins"].T)
        opti.subject_to(judged["margins"] >= 0)
    opti.minimize(-casadi.dot(np.linspace(2, 1, 20), speeds))
    opti.set_initial(speeds, 1)
    opti.solver("ipopt", {"expand": expand, "print_time": False}, {"print_level": 0, "sb": "yes"})
    solution = opti.solve()
    # The greedy driver: as fast as each of the three limits lets it.
    expected, gap = [0], 40
    for _ in range(20):
        expected.append(min(expected[-1] + 4 * dt, 12, (gap + 6 * dt) / (1.5 + dt)))
        gap += (6 - expected[-1]) * dt
    assert solution.value(speeds) == pytest.approx(expected[1:], abs=1e-5)
    assert solution.value(casadi.vertcat(*margins)).min(0)[:3] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("text", "columns", "expected"),
    [
        ("a - b + 2*a/4 <= -1", {"a": [2, 0], "b": [1, 3]}, [-3, 2]),
        ("a <= 20 where b > 5", {"a": [25, 25, 25, 19], "b": [1, 6, 50, 50]}, [4, -1, -5, 1]),
        ("abs(change(a)) <= 2; previous(a, 7) >= 1", {"a": [5, 4, 0, 0]}, [2, 1, -2, -1]),
        ("a < 1", {"a": [0, 1]}, [1, -1e-30]),
        ("a <= 0 where previous(b > 1)", {"a": [3, 3, 3], "b": [0, 5, 0]}, [1, 1, -3]),
        ("duration(a > 0) <= 0.2; step 0.1", {"a": [1, 1, 1, 1, -2]}, [INF, INF, -1, -1, 2]),
        ("shut within 0.1 where alarm; step 0.1", {"alarm": [1, 0, 0, 0], "shut": [0, 0, 1, 0]}, [INF, INF, -1e-30, 1]),
    ],
)
def test_robustness_by_hand(export, text, columns, expected):
    pytest.importorskip("rtamt")
    specification = Path(export(text, "stl")["stl"]).read_text()
    assert in_rtamt(specification, columns).tolist() == expected


def test_rtamt_takes_a_whole_scan(export):
    pytest.importorskip("rtamt")
    columns = {f"lidar_{ray}": [9, 400 - ray] for ray in range(360)}
    specification = Path(export("min(lidar_*) >= 1", "stl", inputs=list(columns))["stl"]).read_text()
    assert in_rtamt(specification, columns).tolist() == [8, 40]


@pytest.mark.parametrize(
    ("text", "format", "message"),
    [
        ("speed <= 20 mph", "c", "line 1"),
        ("speed <= ?", "onnx", "has no value yet"),
        ("nothing is forbidden", "casadi", "has no terms"),
        ("speed <= 20", "rust", "unknown format 'rust'"),
        ("sin(x) <= 0.5", "stl", "STL has no `sin`"),
        ("integral(x) <= 5; step 1", "stl", "STL has no `integral`"),
        ("duration(x > 1) <= y; step 1", "stl", "STL has no `duration` but in a comparison"),
        ("(x > 1) + (y > 1) <= 1", "stl", "STL has no condition that counts as a number"),
        ("rate(x) <= 5", "stl", "needs a steady rate for rate(x)"),
    ],
)
def test_what_cannot_be_exported_exits_2_and_writes_nothing(cli, tmp_path, text, format, message):
    (tmp_path / "own.rule").write_text(text)
    status, _, error = cli("export", tmp_path / "own.rule", "--format", format, "--out", tmp_path / "out")
    assert status == 2 and message in error and not (tmp_path / "out").exists()


def test_nothing_is_overwritten_or_half_written(export, tmp_path, monkeypatch):
    (tmp_path / "c").mkdir()
    (tmp_path / "c" / "rule.c").write_text("mine")
    with pytest.raises(icrl.InputError, match="already exists"):
        export("x <= 1", "c")
    with pytest.raises(icrl.InputError, match="for 'name'"):
        export("x <= 1", "c", name="../rule")

    def until_full(path, content):
        if path.suffix == ".c":
            raise OSError("the disk is full")
        path.write_bytes(content)

    monkeypatch.setattr("icrl.api.exporting.write_whole", until_full)
    with pytest.raises(OSError, match="full"):
        export("x <= 1", "c", name="other")
    assert {file.name: file.read_text() for file in (tmp_path / "c").iterdir()} == {"rule.c": "mine"}


def test_a_rule_file_has_the_cost_of_load_constraint(export, tmp_path):
    written = export("speed <= 0.5*gap; input gap [m]", "onnx")
    rows = {"observations": np.array([[10, 5.0], [10, 6]]), "actions": np.zeros((2, 0))}
    [cost] = session_of(written["constraint"]).run(None, rows)
    assert cost.tolist() == icrl.load_constraint(tmp_path / "own.rule")(**rows).tolist() == [[0], [1]]
    for file in written.values():
        onnx.checker.check_model(file, full_check=True)
