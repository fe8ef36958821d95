import re
from pathlib import Path

import pytest

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"


@pytest.mark.slow
def test_the_tutorial_ends_with_an_agent_that_obeys_the_constraint_and_a_corrected_rule_in_c(
    tmp_path, monkeypatch, no_pictures
):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", TUTORIAL.read_text(), re.DOTALL):
        exec(block, names)
    assert names["run"].summary["constraint_inputs"] == ["temperature"]
    # The operator earns about 260, a random agent 110, and full heat always cracks the lining.
    assert names["cracked"] <= 1 and names["earned"] > 200
    assert (names["events"], names["events"].unjudged) == ([], [])
    assert [event["term"] for event in names["stuck"]] == ["temperature <= 1180", "duration(burner == 2) <= 40"]
    assert names["stuck"][1]["start"] == 40 and names["answer"] == "not safe, with a margin of -10 K\n"
