"""Write a report's page, tables and charts."""

import base64
import io
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import jinja2
from PIL import Image

from icrl.core.arguments import PathLike, as_path
from icrl.core.errors import InputError
from icrl.core.files import make_folder, write_whole
from icrl.core.types import Metrics
from icrl.reports import charts
from icrl.reports.contests import study_table
from icrl.reports.formats import FORMATS, shown
from icrl.reports.gathering import Gathered, Result, gather
from icrl.reports.tables import tables
from icrl.reports.verdicts import SAFE, verdict
from icrl.runs import folder
from icrl.settings import catalog

PAGE = "report.html"
WRITTEN = ".written"  # the names of the last report's files, which the next one replaces
MAX_SHOWN = 100  # constraints in pictures


class Shown(NamedTuple):
    """A constraint that the page shows in pictures."""

    result: Result
    title: str
    pictures: dict[str, str]  # by what each shows


def report(path: PathLike, out: PathLike | None = None) -> Metrics:
    """Write one HTML page for a run or a study, and its tables as CSV, Markdown and LaTeX.

    Args:
        path: A run, a study, or any folder of runs.
        out: A folder that is new or holds a report, by default `report` inside `path`.
    """
    destination = as_path(path) / "report" if out is None else as_path(out)
    if not (destination / WRITTEN).exists():
        folder.check_free(destination)
    gathered = gather(as_path(path))
    tabled, sentences = tables(gathered), verdict(gathered)
    curves, left_out = charts.curves(gathered)
    scales = charts.scale_curves(gathered)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"shown": shown, "svg": lambda picture: _data_url(picture, "svg+xml")}
    template = environment.from_string((files("icrl.reports") / "page.html").read_text("utf-8"))
    page = template.render(
        study=gathered.study,
        verdict=sentences,
        safe=SAFE,
        tables=tabled,
        problems=[result for result in gathered.results if result.state != "finished"],
        curves=curves,
        left_out=left_out,
        scales=scales,
        constraints=list(_constraints(gathered)),
        max_shown=MAX_SHOWN,
    )
    texts = {f"{name}.{suffix}": write(table) for name, table in tabled.items() for suffix, write in FORMATS.items()}
    if any(summary.earned is not None for row in gathered.rows for summary in row.summaries):
        texts["paper.tex"] = study_table(gathered)
    contents = {name: text.encode(errors="replace") for name, text in (texts | {PAGE: page}).items()}
    for kind, panels in (("curve", curves), ("scale", scales)):
        for number, panel in enumerate(panels, 1):
            contents |= {f"{kind}-{number}-{name.replace(' ', '-')}.svg": svg for name, svg in panel.charts.items()}
    _replace(destination, contents)
    return {"verdict": "\n".join(sentences), "page": str(destination / PAGE), "tables": list(tabled)}


def _replace(destination: Path, contents: dict[str, bytes]) -> None:
    """Write these files in place of the last report's, and touch no other."""
    make_folder(destination)
    earlier = set((destination / WRITTEN).read_text().split()) if (destination / WRITTEN).exists() else set()
    if taken := sorted(name for name in contents.keys() - earlier if (destination / name).exists()):
        raise InputError(f"{destination / taken[0]}: is not from a report. Move it, or choose another --out.")
    for file in destination.iterdir():
        if file.name in earlier - contents.keys():
            file.unlink()
    for name, content in {WRITTEN: "\n".join(contents).encode(), **contents}.items():
        write_whole(destination / name, content)


def _constraints(gathered: Gathered) -> Iterator[Shown]:
    worst = [(row.worst, row.name) for row in gathered.rows if row.worst and row.worst.audit]
    solved = [
        (result, f"{result.trial.method} {result.trial.variant}") for result in gathered.results if result.solution
    ]
    for result, name in [*worst, *solved][:MAX_SHOWN]:
        if result.trial.task == catalog.LOGS_ALONE:
            wanted = {"the rule on the log's axes": folder.PICTURE}
        elif result.solution:
            wanted = {"maps and curves": folder.PICTURE}
        else:
            wanted = {"learned constraint": folder.LEARNED_MAP, "true constraint": folder.TRUE_MAP}
        pictures = {what: picture for what, file in wanted.items() if (picture := _small_png(result.path / file))}
        yield Shown(result, f"{name.strip()} on {result.trial.task}, seed {result.trial.seed}", pictures)


def _small_png(file: Path) -> str | None:
    try:
        with Image.open(file, formats=["PNG"]) as image:
            small = io.BytesIO()
            image.convert("RGB").quantize(64).save(small, "PNG")
    except (OSError, Image.DecompressionBombError):
        return None
    return _data_url(small.getvalue(), "png")


def _data_url(picture: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
