"""The command, its exports, and plug-ins."""

import csv
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from clusteruse import recipes
from clusteruse.recipes import workers
from tests.support.logs import cli, write
from tests.support.needs import ROOT
from tests.support.ranks import ascend, declare, result, tables, trace

GUIDE = (ROOT / "docs/reference/recipes.md").read_text()
HOSTILE = '=cmd|"x"\x1b[2J\x9b\'); DROP TABLE x; --'
ODD = """
import os
import polars as pl
from clusteruse.recipes import Recipe

class Odd(Recipe[int]):
    how: str = ""

    def map(self, rank):
        print("noise")
        if rank.number == 1 and self.how == "dies":
            os._exit(1)
        return 1 // (1 - rank.number) if self.how == "map" else 1

    def reduce(self, parts, run):
        table = pl.DataFrame({'=a"; --': [float("nan")], "ranks": [len(parts)]})
        return {"reduce": 1, "path": {"../x": table}}.get(self.how, {"Odd": table})
"""


@pytest.fixture
def job(tmp_path):
    for rank in (0, 1):
        work = ("compute", HOSTILE, 0, 2 + rank), ("allreduce", "sum", 5, 9, "g")
        ascend(tmp_path / "job", rank, *work, ("host", "call", 0, 1), ("host", "call", 0, 1))
    return tmp_path / "job"


@pytest.fixture
def odd(tmp_path, monkeypatch):
    folder = declare(tmp_path / "site", "odd_one", ODD, odd="odd_one:Odd", broken="nowhere:X")
    monkeypatch.syspath_prepend(folder)


def stored(query):
    with closing(sqlite3.connect("cluster_analysis_output/cluster_analysis.db")) as database:
        return database.execute(query).fetchall()


def sheet(name):
    with open(f"cluster_analysis_output/{name}.csv", newline="") as file:
        return list(csv.DictReader(file))


def test_the_database_keeps_other_recipes_tables(job):
    for recipe, *flags in (["compute_op_sum"], ["hccl_sum"], ["hccl_sum", "--rank-list", "1"]):
        assert cli("ranks", recipe, job, "--export", "db", *flags).code == 0
    assert stored("SELECT OpType, SumNs FROM ComputeOpAllRankStats") == [(HOSTILE, 5000)]
    assert stored("SELECT Rank, SumNs FROM HcclPerRankStats") == [(1, 4000)]


def test_a_failed_export_changes_nothing(job):
    cli("ranks", "hccl_sum", job, "--export", "db")
    stored("DROP TABLE HcclTopOpStats")
    stored("CREATE VIEW HcclTopOpStats AS SELECT 1")
    done = cli("ranks", "hccl_sum", job, "--export", "db", "--rank-list", "1")
    assert done.code == 2 and "cannot write" in done.err
    assert stored("SELECT Count FROM HcclAllRankStats") == [(2,)]


def test_csv_is_in_microseconds_and_inert(job):
    for recipe in ("compute_op_sum", "cann_api_sum", "slow_rank"):
        cli("ranks", recipe, job, "--export", "csv")
    (row,) = sheet("compute_op_sum/ComputeOpAllRankStats")
    assert (row["OpType"][:5], row["MeanUs"], row["Count"]) == ("'=cmd", "2.5", "2")
    assert sheet("cann_api_sum/CannApiSum")[0]["stdevUs"] == "0.0"
    assert os.listdir("cluster_analysis_output/slow_rank") == ["SlowRankStages.csv"]


@pytest.mark.slow
def test_the_notebook_runs(job, tmp_path, monkeypatch):
    import nbclient
    import nbformat
    from traitlets.config import Config

    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    write(job / 'msmonitor"""\n_ascend_pt' / "profiler_info.json", "{}")
    assert cli("ranks", "compute_op_sum", job, "--export", "notebook", "-o", "out").code == 0
    book = nbformat.read("out/compute_op_sum/stats.ipynb", 4)
    nbformat.validate(book)
    nbclient.NotebookClient(
        book,
        timeout=60,
        resources={"metadata": {"path": "out/compute_op_sum"}},
        config=Config(KernelManager={"ip": "127.0.0.1"}),
    ).execute()
    assert 'msmonitor"""' in book.cells[2].outputs[0].text
    assert "2.5" in book.cells[3].outputs[0].data["text/html"]


def test_a_terminal_gets_no_control_characters(job):
    for flags in ([], ["--json"]):
        assert not re.search("[\x1b\x9b]", cli("ranks", "compute_op_sum", job, *flags).out)
    assert tables("compute_op_sum", job)["ComputeOpAllRankStats"][0]["OpType"] == HOSTILE


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nothing JOB", "no recipe is called nothing"),
        ("hccl_sum", "name the PATH"),
        ("hccl_sum JOB absent", "No such file"),
        ("hccl_sum .", "no Ascend profile or Kineto trace"),
        ("hccl_sum JOB --rank-list 5", "the job has ranks 0-1"),
        ("hccl_sum JOB --option top_num=0", "Expected `int` >= 1"),
        ("hccl_sum JOB --option top=1", "unknown field `top`"),
        ("hccl_sum JOB --option top", "NAME=VALUE"),
        ("hccl_sum JOB --export csv -o JOB/out", "inside the input"),
        ("broken JOB", "the plug-in broken is broken: ModuleNotFoundError"),
        ("odd JOB --option how=reduce", "the recipe odd failed: TypeError"),
        ("odd JOB --option how=path", "no name for a table"),
    ],
)
def test_mistakes_take_one_line(job, odd, arguments, message):
    done = cli("ranks", *arguments.replace("JOB", str(job)).split())
    assert (done.code, done.out) == (2, "")
    assert message in done.err.splitlines()[-1]


def test_file_names_are_masked(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTERUSE_ANONYMIZE_KEY", "a key that is only for this test")
    write(Path("clusteruse.toml"), "anonymize = true")
    for name in ("alice", "bob"):
        trace(tmp_path / name / "0.json", 0)
    write(tmp_path / "bob" / "carol.trace.json")
    for path in (tmp_path, tmp_path / "bob"):
        said = cli("ranks", "compute_op_sum", path).err
        assert "file-" in said and not re.search("alice|bob|carol", said)


def test_a_broken_plugin_leaves_the_others(odd):
    done = cli("ranks", "--json")
    assert list(json.loads(done.out))[-2:] == ["slow_rank", "odd"]
    assert (done.code, done.err.count("\n")) == (0, 1) and "broken" in done.err


def test_a_plugins_odd_tables(job, odd):
    assert tables("odd", job, "--export", "db") == {"Odd": [{'=a"; --': None, "ranks": 2}]}
    assert stored("SELECT * FROM Odd") == [(None, 2)]
    cli("ranks", "odd", job, "--export", "csv")
    assert next(iter(sheet("odd/Odd")[0])).startswith("'=a")
    assert "ZeroDivisionError" in result("odd", job, options={"how": "map"}).left_out[1]


def test_a_child_that_dies_costs_one_rank(job, odd, monkeypatch):
    ascend(job, 2)
    monkeypatch.setattr(workers, "_children_for", lambda sources: 2)
    found = result("odd", job, options={"how": "dies"})
    assert "died" in found.left_out[1] and found.tables["Odd"]["ranks"].item() == 2


@pytest.mark.slow
def test_the_guides_plugin_installs_and_runs(job, tmp_path, monkeypatch):
    source, toml = (re.search(f"(?s)```{kind}\n(.*?)```", GUIDE)[1] for kind in ("python", "toml"))
    points = tomllib.loads(toml)["project"]["entry-points"]["clusteruse.recipes"]
    # Packed here, since a build backend would have to be fetched from an index.
    package = declare(tmp_path / "package", "long_kernels", source, **points)
    record = package / "long_kernels-1.dist-info"
    write(record / "WHEEL", "Wheel-Version: 1.0", "Root-Is-Purelib: true", "Tag: py3-none-any")
    write(record / "RECORD")
    archive = Path(shutil.make_archive(tmp_path / "wheel", "zip", package))
    wheel = archive.rename(tmp_path / "long_kernels-1-py3-none-any.whl")
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--disable-pip-version-check"]
    subprocess.run([*pip, "--target", tmp_path / "site", wheel], check=True)
    monkeypatch.syspath_prepend(tmp_path / "site")
    found = tables("long_kernels", job, "--option", "over_us=2.5")["LongKernels"]
    assert found == [{"rank": n, "stage": None, "kernels": n} for n in (0, 1)]


def test_the_public_names_are_documented(job):
    assert [name for name in recipes.__all__ if not re.search(rf"\b{name}\b", GUIDE)] == []
    page = (ROOT / "docs/reference/ranks.md").read_text()
    found = tables("slow_rank", ROOT / "log/sample/ranks") | tables("cluster_time_summary", job)
    names = [*found, *(column for rows in found.values() for column in rows[0])]
    assert [name for name in names if f"`{name}`" not in page] == []


def test_an_export_keeps_no_table_of_an_earlier_job(tmp_path):
    ascend(tmp_path / "job", 0)
    for by_name, files in (("true", 3), ("false", 2)):
        flags = ("--option", f"by_name={by_name}", "--export", "csv", "-o", tmp_path / "out")
        assert cli("ranks", "compute_op_sum", tmp_path / "job", *flags).code == 0
        assert len(list((tmp_path / "out").rglob("*.csv"))) == files
