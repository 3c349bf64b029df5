"""Run the benchmarks. A whole run rewrites the figures in docs/performance.md."""

import argparse
import compileall
import json
import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

from benchmarks import commands, inputs

ROOT = Path(__file__).resolve().parents[1]
PARTS = ("commands", "scale", "views", "viewers")
VIEWERS = 20


def measure(work, parts, rounds, minutes):
    """Yield (measure, result, target, whether it is met)."""
    folder = inputs.archive(work)
    samples = json.loads((work / "archive.truth.json").read_text())["rows"]["kept"]
    found = commands.on_the_archive(folder, samples, rounds if "commands" in parts else 1)
    peer = found["peer"].seconds

    def faster(name, seconds, factor):
        result = f"{seconds:.3g} s, {peer / seconds:.1f}× faster"
        return name, result, f"{factor}× faster", peer / seconds >= factor

    def under(name, value, limit, unit):
        return name, f"{value:,.0f} {unit}", f"under {limit:,} {unit}", value < limit

    yield "The peer", f"{peer:.2f} s, {found['peer'].megabytes:.0f} MB", "", None
    if "commands" in parts:
        yield "Python reading the bytes, nothing else", f"{found['bytes'].seconds:.2f} s", "", None
        yield "Python importing Polars, nothing else", f"{found['polars'].seconds:.2f} s", "", None
        yield faster("`summary --no-cache`", found["uncached"].seconds, 2)
        yield under("Its peak memory", found["uncached"].megabytes, 600, "MB")
        yield faster("`summary` from the cache", found["cached"].seconds, 5)
        yield faster("The same, after one appended line", found["appended"].seconds, 5)
    if "scale" in parts:
        large = commands.at_ten_times(folder, *inputs.ten_times(work), samples, min(rounds, 3))
        for key, name in (("many", "in 31,770 files"), ("single", "in one file")):
            ratio = large[key].seconds / large["once"].seconds
            result = f"{large[key].seconds:.1f} s, {ratio:.1f}× the time"
            yield f"Ten times the archive, {name}", result, "at most 12×", ratio <= 12
            yield under("Its peak memory", large[key].megabytes, 2500, "MB")
    # Only now, since a child's peak memory starts from the size of this process.
    from benchmarks import viewers, views

    if "views" in parts:
        seconds, extra_keys = views.computed(folder, rounds)
        yield faster("Series and headline figures, slowest window", seconds, 30)
        seconds, size = views.drawn(folder, extra_keys, rounds)
        yield faster("Period switch or zoom to the drawn chart, slowest", seconds, 3)
        yield under("Sent for the largest view, with every chart on", size / 1000, 500, "kB")
    if "viewers" in parts:
        soak = viewers.soak(folder, VIEWERS, minutes * 60)
        result = (
            f"{soak.errors} errors in {soak.views:,} views; median {soak.median_seconds:.2f} s; "
            f"{soak.newest_seen} newest samples seen"
        )
        yield f"{VIEWERS} viewers for {minutes:g} minutes", result, "no errors", not soak.errors
        levels = ", ".join(f"{level:.0f}" for level in soak.thirds)
        result = f"{soak.alone:.0f} MB with one viewer; then {levels} MB"
        level = soak.thirds[2] < 1.05 * soak.thirds[1]
        yield "Server memory, by thirds of that run", result, "last third within 5 %", level
        yield under("For each viewer", max(0, max(soak.thirds) - soak.alone) / VIEWERS, 25, "MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--minutes", type=float, default=5, help="of the many-viewers run")
    parser.add_argument("--work", type=Path, default=ROOT / "build" / "bench", help="needs 4.5 GB")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    os.environ["CLUSTERUSE_CACHE"] = str(options.work / "cache")
    for package in ("clusteruse", "logparse", "plots"):
        compileall.compile_dir(ROOT / package, quiet=1)

    lines = ["| Measure | Result | Target | Met |", "|---|---|---|---|"]
    for *cells, met in measure(options.work, options.only, options.rounds, options.minutes):
        verdict = {True: "yes", False: "**no**", None: ""}[met]
        lines.append(f"| {' | '.join(cells)} | {verdict} |")
        print(lines[-1], flush=True)
    if set(options.only) == set(PARTS):
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        libraries = ", ".join(f"{n} {version(n)}" for n in ("Polars", "Streamlit", "DuckDB"))
        lines += [
            "",
            f"{os.cpu_count()} cores ({model[1] if model else platform.machine()}), "
            f"Python {platform.python_version()}, {libraries}. Rounds: {options.rounds}.",
        ]
        page = ROOT / "docs" / "performance.md"
        before, _, after = page.read_text().split("<!-- make bench -->")
        page.write_text("<!-- make bench -->".join([before, "\n".join(["", *lines, ""]), after]))


if __name__ == "__main__":
    main()
