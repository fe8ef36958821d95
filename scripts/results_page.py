"""Put finished studies into the manual.

A page asks for a table with `<!-- STUDY: TABLE -->` and `<!-- end -->`, and for a chart by showing
results/STUDY-CHART.svg. The figures of each seed go into docs/results/.
"""

import argparse
import re
import shutil
from pathlib import Path

import icrl
from icrl.studies.folder import StudyFolder

DOCS = Path(__file__).parents[1] / "docs"


def publish(path: Path) -> None:
    study, report = StudyFolder(path).read(), Path(icrl.report(path)["page"]).parent
    (DOCS / "results").mkdir(exist_ok=True)
    by_seed = report / ("runs.csv" if (report / "runs.csv").exists() else "exact.csv")
    shutil.copy(by_seed, DOCS / "results" / f"{study.name}.csv")

    def filled(marks: re.Match[str]) -> str:
        content = f"{study.note}\n" if marks["part"] == "note" else (report / f"{marks['part']}.md").read_text("utf-8")
        return f"{marks['open']}\n\n{content}\n<!-- end -->"

    block = re.compile(rf"(?P<open><!-- {re.escape(study.name)}: (?P<part>\w+) -->).*?<!-- end -->", re.DOTALL)
    for page in DOCS.glob("*.md"):
        text = block.sub(filled, page.read_text("utf-8"))
        page.write_text(text, "utf-8")
        for chart in report.glob("*.svg"):
            if (shown := f"results/{study.name}-{chart.name}") in text:
                shutil.copy(chart, DOCS / shown)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", type=Path, metavar="DIR", help="the --out of `icrl sweep`")
    for path in parser.parse_args().studies:
        publish(path)
