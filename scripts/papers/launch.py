"""Run a packaged study, and write its report. Every launcher here does so with a study of its own."""

import argparse
from pathlib import Path

import icrl


def launch(study: str | None, about: str | None) -> list[Path]:
    """Run a study, and return its run folders. Exit with 1 if a trial failed. Without `study`, the command names it."""
    parser = argparse.ArgumentParser(description=about)
    if study is None:
        parser.add_argument("study", help="a name from `icrl list`, or a YAML file")
    parser.add_argument("--out", type=Path, help=f"default: runs/{study or 'STUDY'}")
    parser.add_argument("--quick", action="store_true", help="a few seconds' worth, to see that it works")
    parser.add_argument("--workers", type=int, help="trials at once (default: one for each core)")
    parser.add_argument("--ray", metavar="ADDRESS", help="`local`, or a cluster's address")
    parser.add_argument("--wandb", choices=["online", "offline", "disabled"], help="mirror each run in W&B")
    options = vars(parser.parse_args())
    study = options.pop("study", study)
    suffix = "-quick" if options["quick"] else ""
    out = options.pop("out") or Path("runs", Path(study).stem + suffix)
    try:
        result = icrl.sweep(study, out, **options)
        report = icrl.report(out)
    except icrl.InputError as error:
        parser.error(str(error))
    print(report["verdict"], report["page"], sep="\n")
    if result["failed"]:
        parser.exit(1)
    return [out / "runs" / name for name in result["trials"]]


if __name__ == "__main__":
    launch(None, __doc__)
