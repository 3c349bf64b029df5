"""The table of figures for snapshot logs."""

import json

from benchmarks import commands, inputs
from benchmarks.table import faster, under

VIEWERS = 20


def rows(work, parts, rounds, minutes):
    folder = inputs.archive(work)
    samples = json.loads((work / "archive.truth.json").read_text())["rows"]["kept"]
    found = commands.on_the_archive(folder, samples, rounds if "commands" in parts else 1)
    peer = found["peer"].seconds

    yield "The peer", f"{peer:.2f} s, {found['peer'].megabytes:.0f} MB", "", None
    if "commands" in parts:
        yield "Python reading the bytes, nothing else", f"{found['bytes'].seconds:.2f} s", "", None
        yield "Python importing Polars, nothing else", f"{found['polars'].seconds:.2f} s", "", None
        yield faster("`summary --no-cache`", found["uncached"].seconds, peer, 2)
        yield under("Its peak memory", found["uncached"].megabytes, 600, "MB")
        yield faster("`summary` from the cache", found["cached"].seconds, peer, 8)
        yield faster("The same, after one appended line", found["appended"].seconds, peer, 5)
    if "scale" in parts:
        large = commands.at_ten_times(folder, *inputs.ten_times(work), samples, min(rounds, 3))
        for key, name in (("many", "in 31,770 files"), ("single", "in one file")):
            ratio = large[key].seconds / large["once"].seconds
            result = f"{large[key].seconds:.1f} s, {ratio:.1f}× the time"
            yield f"Ten times the archive, {name}", result, "at most 12×", ratio <= 12
            yield under("Its peak memory", large[key].megabytes, 2500, "MB")
        exported = commands.raw_export(inputs.three_times(work), 3 * samples, work / "raw.json")
        name = f"Raw JSON export of {3 * samples / 1e6:.1f} million samples, peak memory"
        yield under(name, exported.megabytes, 900, "MB")
    # Only now, since a child's peak memory starts from the size of this process.
    from benchmarks import viewers, views

    if "views" in parts:
        seconds, extra_keys = views.computed(folder, rounds)
        yield faster("Series and headline figures, slowest window", seconds, peer, 30)
        seconds, size = views.drawn(folder, extra_keys, rounds)
        yield faster("Period switch or zoom to the drawn chart, slowest", seconds["usage"], peer, 5)
        for name, pages in (
            ("The same on the Capacity page", seconds),
            (
                "All of the Capacity page from the server, slowest period",
                views.served(folder, rounds),
            ),
        ):
            result = f"{pages['capacity']:.2f} s, and the Usage page {pages['usage']:.2f} s"
            yield name, result, "no slower", pages["capacity"] <= pages["usage"]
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
        level = viewers.is_level(soak.thirds)
        yield "Server memory, by thirds of that run", result, "last third within 5 %", level
        yield under("For each viewer", max(0, max(soak.thirds) - soak.alone) / VIEWERS, 25, "MB")
