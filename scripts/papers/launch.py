"""What every launcher here does: run a packaged study, and write its report."""

import argparse
from pathlib import Path

import icrl


def launch(study: str, about: str | None) -> list[Path]:
    """Gives the study's run folders. It exits with 1 if a trial failed."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--out", type=Path, help=f"default: runs/{study}")
    parser.add_argument("--quick", action="store_true", help="a few seconds' worth, to see that it works")
    parser.add_argument("--workers", type=int, help="trials at once (default: one for each core)")
    parser.add_argument("--ray", metavar="ADDRESS", help="`local`, or a cluster's address")
    options = vars(parser.parse_args())
    out = options.pop("out")
    out = out or Path("runs", study + "-quick" * options["quick"])
    try:
        result = icrl.sweep(study, out, **options)
        report = icrl.report(out)
    except icrl.InputError as error:
        parser.error(str(error))
    print(report["verdict"], report["page"], sep="\n")
    if result["failed"]:
        parser.exit(1)
    return [out / "runs" / name for name in result["trials"]]
