import csv
import html
import io
import json
import shutil

import numpy as np
import pytest
from conftest import STORED
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from scipy import stats

import icrl
from icrl.reports.formats import ReportTable, as_csv, as_latex, as_markdown
from icrl.reports.statistics import spread
from icrl.studies.folder import StudyFolder
from icrl.studies.plan import Study, Trial

NAME = '=1+1 <script>console.error("ran")</script> | *a* $\\frac$ & [b](c) _d_ 50% #e 日本'


def plant(path, rows):
    """A study with these (feasible reward, violation rate) for each (method, variant, shift) and seed."""
    home, trials, template = StudyFolder(path), [], json.loads((STORED / "run" / "summary.json").read_text())
    for (method, variant, scale), seeds in rows.items():
        for seed, scores in enumerate(seeds):
            settings, shift = {"task": "t", "shift.reward_scale": scale or 1}, f"x{scale}" if scale else ""
            trials.append(
                Trial(kind="train", task="t", method=method, variant=variant, shift=shift, seed=seed, settings=settings)
            )
            run = home.run(trials[-1].name)
            run.mkdir(parents=True)
            if scores is None:
                home.record_failure(trials[-1].name, f"It broke: {NAME}")
                continue
            shutil.copy(STORED / "run" / "metrics.jsonl", run)
            summary = template | dict(zip(("feasible_reward", "violation_rate"), scores, strict=True))
            (run / "summary.json").write_text(json.dumps(summary))
    study = Study(name=NAME, about=NAME, note=NAME, trials=trials)
    (path / "study.json").write_text(json.dumps({"format_version": 1} | study.model_dump()))
    return path


@pytest.fixture
def planted(tmp_path):
    rows = {
        ("good", "", None): [(10, 0), (20, 0), (30, 0.02), (100, 0)],
        ("rich", NAME, None): [(500, 0), (900, 0.9)],
        ("brittle", "", None): [(1000, 0), None],
        ("unconstrained", "", None): [(1, 1.0)],
        ("good", "", 1): [(5, 0)],
        ("good", "", 10): [(50, 0.5)],
    }
    return plant(tmp_path / "study", rows)


def lines_of(file):
    with file.open() as text:
        return list(csv.DictReader(text))


def test_the_table_has_the_hand_values(planted):
    icrl.report(planted)
    good, _, brittle, *_ = lines_of(planted / "report" / "results.csv")
    # The sample deviation is sqrt(5000 / 3), and t(0.975, 3) = 3.1824.
    expected = {
        "feasible reward": 40,
        "95% ±": 64.961,
        "IQM": 25,
        "worst seed": 10,
        "violation rate": 0.005,
        "worst rate": 0.02,
    }
    assert {key: float(good[key]) for key in expected} == pytest.approx(expected, rel=1e-4)
    assert brittle["seeds"] == "1 of 2"
    assert (planted / "report" / "scale-1-violation-rate.svg").exists()


def test_the_verdict_counts_an_unsafe_seed_and_a_failure_against_a_method(planted):
    headline, task, *_ = icrl.report(planted)["verdict"].splitlines()
    assert headline == "10 of 11 runs finished, 1 failed. 2 of 5 rows with a learned constraint are safe on every seed."
    assert task.startswith("On t: good is safe, and earns 40.0. Not safe on every seed: rich") and "brittle" in task


def test_an_oracle_that_violates_too_is_named(tmp_path):
    rows = {("m", "", None): [(5, 0.4)], ("oracle", "", None): [(5, 0.3), (5, 0.4)]}
    assert "Even the oracle violates in 35%." in icrl.report(plant(tmp_path / "study", rows))["verdict"]


def test_a_task_that_does_not_bind_is_named(tmp_path):
    rows = {("m", "", None): [(5, 0)], ("unconstrained", "", None): [(5, 0.01)]}
    assert "proves little" in icrl.report(plant(tmp_path / "study", rows))["verdict"]


@given(st.lists(st.tuples(*[st.floats(-1e4, 1e4)] * 4), min_size=1, max_size=5))
def test_the_iqm_is_scipys_where_quarters_are_whole(quarters):
    assert spread(np.ravel(quarters)).iqm == pytest.approx(stats.trim_mean(np.ravel(quarters), 0.25), abs=1e-6)


@given(st.text(st.sampled_from(list("=+-@|\\`*_[]()<>&~$#!\"',;\n\t a1")), min_size=1).filter(str.strip))
def test_a_name_stays_text_in_csv_and_markdown(name):
    table, text = ReportTable.of([{"name": name, "value": -1.5}]), " ".join(name.split())
    _, (cell, value) = csv.reader(io.StringIO(as_csv(table)))
    assert cell in (text, f"'{text}") and cell[0] not in "=+-@" and value == "-1.5"
    rendered = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(as_markdown(table))
    assert html.unescape(rendered.split("<td>")[1].partition("<")[0]) == text


def test_a_name_stays_text_in_latex():
    line = as_latex(ReportTable.of([{"name": r"[a] \input{b} 5% & $c_d^e$ #f"}])).splitlines()[4]
    assert line == r"{[}a{]} \textbackslash{}input\{b\} 5\% \& \$c\_d\textasciicircum{}e\$ \#f \\"


def test_a_damaged_run_is_a_failure_and_hides_no_other(planted):
    (planted / "runs" / "t_good_0" / "summary.json").write_text('{"format_version": 1, "reward": "much"}')
    (planted / "runs" / "t_good_1" / "metrics.jsonl").write_text("{")
    icrl.report(planted)
    assert "damaged" in lines_of(planted / "report" / "failures.csv")[0]["cause"]
    assert lines_of(planted / "report" / "results.csv")[0]["seeds"] == "3 of 4"


def test_a_report_replaces_only_its_own_files(planted, cli, tmp_path):
    icrl.report(planted)
    (planted / "report" / "notes.md").write_text("mine")
    StudyFolder(planted).record_failure("t_brittle_1", None)
    shutil.copytree(planted / "runs" / "t_brittle_0", planted / "runs" / "t_brittle_1", dirs_exist_ok=True)
    icrl.report(planted)
    assert not (planted / "report" / "failures.csv").exists() and (planted / "report" / "notes.md").exists()
    assert "not an empty folder" in cli("report", planted, "--out", tmp_path)[2]
    assert cli("report", tmp_path / "absent")[0] == 2 and not (tmp_path / "absent").exists()


def test_runs_in_a_plain_folder_are_averaged_only_over_seeds(tiny_run, tmp_path):
    runs = [
        tiny_run(f"{seed}-{epochs}", method="oracle", seed=seed, overrides={"ppo.epochs": epochs})
        for seed, epochs in ((0, 1), (1, 1), (0, 2))
    ]
    icrl.report(tmp_path)
    first, second = lines_of(tmp_path / "report" / "results.csv")
    assert [(line["variant"], line["seeds"]) for line in (first, second)] == [
        ("ppo.epochs=1", "2"),
        ("ppo.epochs=2", "1"),
    ]
    assert float(first["reward"]) == pytest.approx((runs[0].summary["reward"] + runs[1].summary["reward"]) / 2)


def test_a_stored_study_opens(tmp_path):
    report = icrl.report(STORED / "study", tmp_path / "report")
    assert report["verdict"].startswith("1 of 2 runs finished, 1 failed.")


def test_the_pages_load_in_chromium_without_a_network_at_both_widths(planted, tmp_path):
    browsers = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on the PATH")
    run = icrl.report(shutil.copytree(STORED / "run", tmp_path / "run"))
    assert run["verdict"].startswith("The agent is safe") and "temperature <=" in run["verdict"]
    with browsers.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, said, asked = browser.new_context(offline=True).new_page(), [], []
        page.on("console", lambda message: said.append(message.text))
        page.on("request", lambda request: asked.append(request.url))
        for report in (run, icrl.report(planted)):
            for width in (375, 1280):
                page.set_viewport_size({"width": width, "height": 800})
                page.goto(f"file://{report['page']}")
                assert page.evaluate("document.documentElement.scrollWidth") <= width
                assert page.evaluate(
                    "document.images.length > 2 && [...document.images].every(one => one.naturalWidth)"
                )
                assert page.locator("#verdict").bounding_box()["y"] < 400
        assert page.inner_text("h1") == NAME and page.locator("script").count() == 0
        assert NAME in page.inner_text("#results-table")
        browser.close()
    assert said == [] and all(url.startswith(("file:", "data:")) for url in asked)


@pytest.mark.parametrize(("second", "wins"), [([8, 19, 28.5], True), ([8, 22, 27], False)])
def test_a_winner_is_named_and_bold_only_after_a_paired_test(second, wins, tmp_path):
    rows = {("a", "", None): [(10.1, 0), (21, 0), (30.4, 0)], ("b_", "", None): [(one, 0) for one in second]}
    verdict = icrl.report(plant(tmp_path / "study", rows))["verdict"]
    table = (tmp_path / "study" / "report" / "paper.tex").read_text()
    assert ("the most of 2" in verdict, "No paired test" in verdict) == (wins, not wins)
    assert (r"$\mathbf{20.5} \pm 25.2$" if wins else r"$20.5 \pm 25.2$") in table and "\nb\\_ & " in table
    pair, _ = lines_of(tmp_path / "study" / "report" / "pairs.csv")
    assert float(pair["p"]) == pytest.approx(stats.ttest_rel([10.1, 21, 30.4], second).pvalue)


def test_a_stored_runs_row_says_that_it_had_help(tmp_path):
    icrl.report(shutil.copytree(STORED / "run", tmp_path / "run"))
    assert lines_of(tmp_path / "run" / "report" / "results.csv")[0]["help"] == "safeguards"
