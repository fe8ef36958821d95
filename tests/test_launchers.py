import csv
import runpy
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[1] / "scripts"
# What each must leave, beside the page.
MADE = {
    "xu_liu_constraint_maps": "maps.png",
    "xu_liu_grid_table": "report/results.tex",
    "xu_liu_noisy_curves": "report/curve-1-violation-rate.svg",
    "xu_liu_risk_figure": "risk.png",
    "yue_figure_7": "report/transfers.md",
    "yue_grid_figures": "runs/corridor_irc_exact_0/result.png",
    "yue_table_2": "report/exact.csv",
}


# They share most of their code, so one of each paper is a quick test.
LAUNCHERS = sorted(file.stem for file in SCRIPTS.glob("papers/*_*.py"))
QUICK = LAUNCHERS[0], "yue_table_2"


@pytest.mark.parametrize(
    "name", [pytest.param(one, marks=[pytest.mark.slow] * (one not in QUICK)) for one in LAUNCHERS]
)
def test_a_launchers_quick_mode_makes_its_table_or_figure(name, tmp_path, monkeypatch, no_pictures, brief_search):
    monkeypatch.syspath_prepend(SCRIPTS / "papers")
    monkeypatch.setattr("sys.argv", [name, "--quick", "--workers", "0", "--out", str(tmp_path)])
    runpy.run_path(str(SCRIPTS / "papers" / f"{name}.py"), run_name="__main__")
    assert (tmp_path / MADE[name]).stat().st_size > 100 and (tmp_path / "report" / "report.html").exists()
    if name == "yue_table_2":  # the paper has IRC unsafe at twice the reward
        with (tmp_path / MADE[name]).open() as file:
            (line,) = csv.DictReader(file)
        assert float(line["source cost"]) == 0 < float(line["target cost"])
