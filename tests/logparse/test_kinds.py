import sys
from types import SimpleNamespace

import polars as pl

from logparse.batch import Options
from logparse.catalog import Catalog
from logparse.kinds import KINDS, Kind
from logparse.lines import sound_lines
from tests.support.logs import steady, write


class PowerFormat:
    def describe(self, member):
        member.kind = "power"

    def parse(self, text):
        lines = sound_lines(text)
        return lines.batch(lines.rows.select("line", watts=pl.col("text").str.slice(6).cast(int)))


def test_a_new_kind_is_one_package_and_one_entry(tmp_path, monkeypatch):
    reader = SimpleNamespace(pieces=lambda content: ((PowerFormat(), b) for b in content.blocks))
    monkeypatch.setitem(sys.modules, "logparse.power.reader", reader)
    monkeypatch.setitem(
        KINDS,
        "power",
        Kind("power", 9, ("reader",), sign=lambda content: b"watts" in content.start),
    )
    write(tmp_path / "meter", "watts 410", "watts 395")
    write(tmp_path / "day.log", *steady("2024-03-01", 3))
    catalog = Catalog([tmp_path], Options())
    catalog.update()
    by_kind, skipped = catalog.lines()
    assert by_kind["power"].rows["watts"].to_list() == [410, 395]
    assert (by_kind["samples"].rows.height, skipped) == (3, [])
