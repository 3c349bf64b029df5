"""A table in docs/performance.md. A row is (measure, result, target, whether it is met)."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"


def under(name, value, limit, unit):
    return name, f"{value:,.0f} {unit}", f"under {limit:,} {unit}", value < limit


def faster(name, seconds, peer, factor):
    result = f"{seconds:.3g} s, {peer / seconds:.1f}× faster"
    return name, result, f"{factor}× faster", peer / seconds >= factor


def printed(rows):
    lines = ["| Measure | Result | Target | Met |", "|---|---|---|---|"]
    for *cells, met in rows:
        verdict = {True: "yes", False: "**no**", None: ""}[met]
        lines.append(f"| {' | '.join(cells)} | {verdict} |")
        print(lines[-1], flush=True)
    return lines


def rewrite(kind, lines, libraries, rounds):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(f"{name} {version(name)}" for name in libraries)
    machine = (
        f"{os.cpu_count()} cores ({model[1] if model else platform.machine()}), "
        f"Python {platform.python_version()}, {versions}. Rounds: {rounds}."
    )
    mark = f"<!-- make bench: {kind} -->"
    before, _, after = PAGE.read_text().split(mark)
    PAGE.write_text(mark.join([before, "\n".join(["", *lines, "", machine, ""]), after]))
