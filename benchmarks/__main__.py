"""Run the benchmarks. A table in docs/performance.md is rewritten when all its parts have run."""

import argparse
import compileall
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import gpus, jobs, snapshots, table

ROOT = Path(__file__).resolve().parents[1]
PARTS = (*snapshots.PARTS, *jobs.PARTS, *gpus.PARTS)


def measure(kind, parts, options):
    if kind == "snapshots":
        rows = snapshots.rows(options.work, parts, options.rounds, options.minutes)
    elif kind == "gpus":
        rows = gpus.rows(options.work, options.rounds)
    else:
        rows = jobs.rows(options.work, parts, options.rounds)
    return table.printed(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--minutes", type=float, default=5, help="of the many-viewers run")
    parser.add_argument("--work", type=Path, default=ROOT / "build" / "bench", help="needs 10 GB")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    os.environ["CLUSTERUSE_CACHE"] = str(options.work / "cache")
    for package in ("clusteruse", "logparse", "plots"):
        compileall.compile_dir(ROOT / package, quiet=1)

    for kind, own, libraries in (
        ("snapshots", snapshots.PARTS, ["Polars", "Streamlit", "DuckDB"]),
        ("jobs", jobs.PARTS, ["Polars", "Streamlit", "DuckDB", "pbsparse"]),
        ("gpus", gpus.PARTS, ["Polars"]),
    ):
        if parts := [part for part in own if part in options.only]:
            # A child's peak memory starts from its parent's size, so each table gets a new one.
            with ProcessPoolExecutor(1) as fresh:
                lines = fresh.submit(measure, kind, parts, options).result()
            if len(parts) == len(own):
                table.rewrite(kind, lines, libraries, options.rounds)


if __name__ == "__main__":
    main()
