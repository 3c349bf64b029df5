"""Run the benchmarks. A table in docs/performance.md is rewritten when all its parts have run."""

import argparse
import compileall
import os
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

from benchmarks import table

ROOT = Path(__file__).resolve().parents[1]
# Each is a module here. It has these parts, and its table names these libraries.
TABLES = {
    "snapshots": (["commands", "scale", "views", "viewers"], ["Polars", "Streamlit", "DuckDB"]),
    "jobs": (["pbs", "sacct", "clusters"], ["Polars", "DuckDB", "pbsparse"]),
    "history": (["ten-million", "following"], ["Polars", "Streamlit", "DuckDB"]),
    "charges": (["charges"], ["Polars", "DuckDB"]),
    "planning": (["planning"], ["Polars", "Streamlit"]),
    "nodes": (["nodes", "suspects"], ["Polars"]),
    "gpus": (["gpus"], ["Polars"]),
    "pilots": (["pilots"], ["Polars", "radical.analytics"]),
    "ranks": (["ranks"], ["Polars", "msprof-analyze"]),
}
PARTS = tuple(part for parts, _ in TABLES.values() for part in parts)
_WITH_REAL_FILES = ("planning", "pilots", "ranks")


def measure(kind, parts, options):
    # Not at the top, or what one table imports would count in the memory of another's commands.
    module = import_module(f"benchmarks.{kind}")
    if kind == "snapshots":
        rows = module.rows(options.work, parts, options.rounds, options.minutes)
    elif kind in _WITH_REAL_FILES:
        rows = module.rows(options.work, options.rounds, options.data)
    elif kind == "gpus":
        rows = module.rows(options.work, options.rounds)
    else:
        rows = module.rows(options.work, parts, options.rounds)
    return table.printed(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--minutes", type=float, default=5, help="of the many-viewers run")
    parser.add_argument("--work", type=Path, default=ROOT / "build" / "bench", help="needs 15 GB")
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("CLUSTERUSE_TEST_DATA"),
        help="the folder of real files, for planning and the peers of pilots and ranks",
    )
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    os.environ["CLUSTERUSE_CACHE"] = str(options.work / "cache")
    for package in ("clusteruse", "logparse", "plots"):
        compileall.compile_dir(ROOT / package, quiet=1)

    for kind, (every, libraries) in TABLES.items():
        if parts := [part for part in every if part in options.only]:
            # A child's peak memory starts from its parent's size, so each table gets a new one.
            with ProcessPoolExecutor(1) as fresh:
                lines = fresh.submit(measure, kind, parts, options).result()
            if parts == every and (options.data or kind not in _WITH_REAL_FILES):
                table.rewrite(kind, lines, libraries, options.rounds)


if __name__ == "__main__":
    main()
