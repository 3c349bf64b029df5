"""A month of a million runs: its charges and statements, beside DuckDB's bare sum."""

import json
import shutil
import sys
from pathlib import Path

from benchmarks import inputs
from benchmarks.commands import CLUSTERUSE, check, run, spent, typical, warm

# Two rates of one price, so that runs are split and the right answer stays plain.
_SETTINGS = "[[rates]]\nto = 2020-01-15\ncore_hour = 2\n[[rates]]\ncore_hour = 2\n" + "".join(
    f'[[allocations]]\naccount = "project{n}"\ncharge = 1e7\nfrom = 2020-01-01\nto = 2020-12-31\n'
    for n in range(60)
)


def rows(work, _, rounds):
    file, truth = inputs.accounting(work, "month.txt", "make_jobs.py", "1000000", "--months=1")
    config, out = work / "charges.toml", work / "statements"
    config.write_text(_SETTINGS)

    def charges(month, *flags):
        return run(CLUSTERUSE, "charges", file, "--config", config, "--month", month, *flags)

    bills = (json.loads(charges(month, "--json").printed) for month in ("2020-01", "2020-02"))
    check(sum(each["total"]["charge"] for each in bills), sum(truth.values()) / 1800, "the charge")
    runs = {"peer": [], "table": [], "written": [], "again": []}
    for _ in range(rounds):
        warm(file)
        shutil.rmtree(out, ignore_errors=True)
        runs["peer"].append(run(sys.executable, Path(__file__).with_name("peer_sacct.py"), file))
        runs["table"].append(charges("2020-01"))
        for name in ("written", "again"):
            runs[name].append(charges("2020-01", "-o", out))
    for key, name in {
        "peer": "DuckDB's bare group-by of the text",
        "table": "`charges`, from the cache",
        "written": "With `-o`: 60 statements with balances, every run as CSV, and the workbook",
        "again": "The same again, finding nothing changed",
    }.items():
        yield name, spent(typical(runs[key])), "", None
