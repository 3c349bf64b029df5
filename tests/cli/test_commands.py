"""The command line and the settings file."""

import csv
import io
import json
import socket
import subprocess
import sys

import polars as pl
import pytest

from tests.support.logs import cli, steady, summary, write


@pytest.fixture
def log(tmp_path):
    return write(tmp_path / "logs" / "a.log", *steady("2024-03-01 00:00", 24))


def test_summary_as_a_table(log):
    assert cli("summary", log) == (
        0,
        """Cluster: 2024-03-01 00:00 to 2024-03-01 02:00 (as logged)

Utilization   50.0%
Core-hours      100
Coverage     100.0%

24 of 24 expected samples.

                 mean    max
Cores used         50     50
Cores in total    100    100
CPU %           50.0%  50.0%

24 lines = 24 kept + 0 duplicates + 0 conflicts + 0 rejected
""",
        "",
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("summary nowhere", "No logs found in"),
        ("summary", "log/clusteruse (No such file or directory)"),
        ("summary LOG nowhere", "nowhere: No such file"),
        ("check nowhere", "No logs found in"),
        ("summary LOG --period 2d", "'2d' is not one of"),
        ("summary LOG --from soon", "--from: 'soon' is no time"),
        ("summary LOG --to 9999-12-31", "is no time from 1900 to 2200"),
        ("summary LOG --from 2024-03-02 --to 2024-03-01T00:00", "is not before"),
        ("summary LOG --from 2025-01-01", "the logs run from 2024-03-01 00:00"),
        ("summary LOG --from 2024-01-01 --to 2024-02-01 --period 1d", "cannot be combined"),
        ("summary LOG --timezone Europe/Berln", "Did you mean 'Europe/Berlin'?"),
        ("summary LOG --config absent.toml", "absent.toml: No such file"),
        ("summary LOG --cluster x", "no cluster 'x'"),
        ("summary LOG --queue x", "no queue 'x'"),
        ("export LOG --every 1M", "--every: '1M'"),
        ("export LOG --every often", "--every: 'often'"),
        ("export LOG --every 1s --from 1971-01-01", "over 5,000,000 rows"),
        ("export LOG -o nowhere/a.csv", "cannot write nowhere/a.csv"),
        ("export LOG -o LOG", "one of the files being read"),
        ("summarize", "No such command"),
    ],
)
def test_a_mistake_exits_2_with_one_line(log, arguments, message):
    code, out, err = cli(*arguments.replace("LOG", str(log)).split())
    assert (code, out, err.count("\n")) == (2, "", 1) and message in err


@pytest.mark.slow
def test_a_port_in_use(log):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [sys.executable, "-m", "clusteruse", "serve", log]
        port = str(taken.getsockname()[1])
        result = subprocess.run([*command, "--port", port], capture_output=True, text=True)
    assert result.returncode == 2
    assert (
        result.stderr
        == f"clusteruse: cannot listen on 127.0.0.1 port {port}: Address already in use\n"
    )


def test_nothing_usable_says_what_was_skipped(tmp_path):
    write(tmp_path / "notes.txt", "hello")
    err = cli("summary", tmp_path).err
    assert f"No logs found in {tmp_path} (1 file); skipped notes.txt: no snapshot key" in err
    assert "only a header" in cli("summary", write(tmp_path / "a.csv", "time,cpu_used")).err


def test_a_value_that_was_left_out_is_mentioned(tmp_path):
    err = cli("summary", write(tmp_path / "a.log", "2024-03-01 00:00, cpu_used=n/a")).err
    assert '1 warning (see `clusteruse check`); first a.log, line 1: cpu_used: "n/a"' in err


def test_what_puts_every_figure_in_doubt_is_said(log):
    assert cli("summary", log.parent).err == ""
    write(log.parent / "b.log", *steady("2024-03-01", 24, pairs="partition=debug, cpu_used=1"))
    assert "50% of the lines are left out" in cli("summary", log.parent).err
    write(log.parent / "b.log", "2024-03-02T00:00+01:00, cpu_used=1")
    assert "Set timezone" in cli("summary", log.parent).err
    assert cli("summary", log.parent, "--timezone", "Europe/Berlin").err == ""


def test_check_exits_1_only_for_a_rejected_line(log):
    write(log.parent / "b.log", "2024-03-01 00:00, cpu_used=-1")
    assert cli("check", log.parent).code == 0
    write(log.parent / "c.log", "2024-03-05 00:00, cpu_used=1", "\x1b[2Jgarbage")
    code, out, _ = cli("check", log.parent)
    assert code == 1
    assert "c.log:2: rejected: does not start with a time: \\x1b[2Jgarbage" in out
    assert "a.log:1: conflict: same time as b.log:1" in out
    assert out.endswith("27 lines = 25 kept + 0 duplicates + 1 conflict + 1 rejected\n")
    assert cli("check", log.parent, "--to", "2024-03-01").code == 0


def test_export(log, tmp_path):
    raw = pl.read_csv(io.StringIO(cli("export", log, "--timezone", "Africa/Johannesburg").out))
    assert raw.select("time", "cpu_used", "jobs_held", "file", "line").row(1) == (
        *("2024-03-01T00:05:00+02:00", 50, None, "a.log", 2),
    )
    hours = json.loads(cli("export", log, "--every", "1h", "--format", "json").out)
    assert [(row["time"], row["samples"], row["cpu_used_max"]) for row in hours] == [
        ("2024-03-01T00:00:00", 12, 50),
        ("2024-03-01T01:00:00", 12, 50),
    ]
    cli("export", log, "--to", "2024-03-01 00:30", "-o", tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").height == 6


def test_text_from_a_log_is_no_formula_in_csv(tmp_path):
    log = write(tmp_path / "=1+1;@x.log", '2024-03-01 00:00, cluster="=cmd|x", cpu_used=1')
    cli("export", log, "-o", tmp_path / "out.csv")
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert (row["cluster"], row["file"]) == ("'=cmd|x", "'=1+1;'@x.log")
    assert summary(tmp_path / "out.csv")["cluster"] == "=cmd|x"


def test_clusters_are_never_merged(tmp_path):
    lines = ("cluster=a, cpu_used=1", "cluster=b, cpu_used=2", "cluster=b, queue=q, cpu_used=3")
    write(tmp_path / "a.log", *(f"2024-03-01 00:00, {line}" for line in lines))
    assert "pick with --cluster from: a, b" in cli("summary", tmp_path).err
    assert summary(tmp_path, "--cluster", "b")["max"]["cpu_used"] == 2
    assert summary(tmp_path, "--cluster", "b", "--queue", "q")["max"]["cpu_used"] == 3


def test_settings_are_read_with_paths_relative_to_their_file(log, tmp_path, monkeypatch):
    text = 'cluster = "Lengau"\nlogs = ["logs"]\ntimezone = "Africa/Johannesburg"\n'
    (tmp_path / "clusteruse.toml").write_text(text, encoding="utf-8-sig")
    found = summary("--config", tmp_path / "clusteruse.toml")
    assert (found["cluster"], found["timezone"], found["samples"]) == (
        "Lengau",
        "Africa/Johannesburg",
        24,
    )
    monkeypatch.chdir(tmp_path)
    assert summary("--timezone", "UTC")["timezone"] == "UTC"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('\ntimezon = "UTC"', "line 2: unknown setting 'timezon'. Did you mean 'timezone'?"),
        ("cluster = 7", "line 1: setting 'cluster' must be text"),
        ("logs = [1]", "line 1: setting 'logs' must be a list"),
        ('date_order = "dmy"', "setting 'date_order' must be \"day-first\" or"),
        ('timezone = "Mars"', "timezone: unknown time zone 'Mars'"),
        ("cluster = Lengau", "not valid TOML"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, message):
    code, _, err = cli("summary", "--config", write(tmp_path / "c.toml", text))
    assert code == 2 and "c.toml" in err and message in err


@pytest.mark.slow
@pytest.mark.parametrize("command", ["summary", "export", "check"])
def test_commands_that_draw_nothing_import_no_drawing_library(log, command):
    script = (
        "import sys; from clusteruse.cli import run; assert run(sys.argv[1:]) == 0; "
        "assert not {'streamlit', 'bokeh', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, command, log], check=True, capture_output=True)
