"""`anonymize = true`: no name in any output, and the same figures."""

import hashlib
import re
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from clusteruse.anonymize import pseudonyms
from clusteruse.anonymize.pseudonyms import VARIABLE, find_key
from clusteruse.questions.allocations import standings
from clusteruse.questions.job_list import matching
from clusteruse.questions.nodes import down_now, wait_reasons
from clusteruse.settings import load_settings
from clusteruse.site import Site
from clusteruse.windows import period_window
from logparse.files.source import source_line
from tests.support.accounting import by_name, sacct, three_jobs
from tests.support.logs import cli, jobs, summary, write
from tests.support.planted import GRANT, SECRET, plant

HIDDEN = ("--config", "hidden.toml")


@pytest.fixture(autouse=True)
def logs(own_cache, tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, "a key")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    write(Path("hidden.toml"), "anonymize = true", GRANT)
    return plant(tmp_path / "logs")


def alias(kind, name, key=b"a key"):
    """The recipe, spelled out: if it changes, every site's pseudonyms do."""
    key = hashlib.sha256(key).digest()
    digest = hashlib.blake2b(name.encode(), key=key, person=kind.encode(), digest_size=6)
    return f"{kind}-{digest.hexdigest()}"


def hidden(logs):
    return Site(load_settings([logs], config="hidden.toml")).refresh()


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "check",
        "check --from 2024-03-01",
        "summary",
        "summary --json --source accounting",
        "export",
        "capacity --json",
        "report -o -",
        "jobs --by user",
        "jobs --by account --json",
        "jobs --by user --csv",
        "jobs --list",
        "jobs --list --json",
        "jobs --list --csv",
    ],
)
def test_no_command_gives_a_name(logs, command):
    plain, masked = cli(*command.split(), logs), cli(*command.split(), logs, *HIDDEN)
    assert SECRET in plain.out + plain.err
    assert SECRET not in masked.out + masked.err
    assert masked.code == plain.code < 2
    assert masked.out.count("\n") == plain.out.count("\n")


def test_check_still_says_what_is_wrong_and_where(logs):
    said = cli("check", logs, *HIDDEN).out
    kept, lost = alias("user", "zebedee1"), alias("user", "zebedee3")
    assert f"user is {lost} here and {kept} there" in said
    assert "2024-03-01.log:51: rejected: does not start with a time\n" in said
    assert "2024-03-01.log:49: warning: cpu_used: (withheld) is no number; left empty" in said
    assert "jobs.json:1: rejected: cannot read start (withheld)\n" in said
    assert f"skipped: already read as {alias('file', 'zebedee-home')}\n" in said
    assert "skipped: damaged: (withheld)\n" in said


@pytest.mark.slow
@pytest.mark.parametrize(("id", "example"), [("zebedee: a, b", "(withheld)"), ("17_3", "17_3")])
def test_warnings_made_in_reconciling_give_no_name(tmp_path, id, example):
    table = write(
        tmp_path / "jobs.csv",
        "job_id,user,start,end,cores,state",
        "1,ana,2024-03-01 10:00,2024-03-01 11:00,4,ZEBEDEE",
        f'"{id}",ana,2024-03-01 10:00,2024-03-01 11:00,,COMPLETED',
    )
    plain, masked = (
        cli("check", table, *flags).out + cli("jobs", table, *flags).err for flags in ((), HIDDEN)
    )
    assert 'the state "ZEBEDEE" is not known' in plain and f"such as {id}: no cores" in plain
    assert "the state (withheld) is not known" in masked
    assert f"such as {example}: no cores" in masked
    assert SECRET not in masked.lower()


def test_logs_that_give_nothing_give_no_name_either(tmp_path):
    write(tmp_path / "few" / "zebedee.txt", "zebedee wrote this")
    result = cli("summary", tmp_path / "few", *HIDDEN)
    assert result.code == 2 and "it starts (withheld)" in result.err and SECRET not in result.err


@pytest.mark.slow
def test_the_figures_are_the_same(logs):
    assert summary(logs, *HIDDEN) == summary(logs)
    assert jobs(logs, *HIDDEN) == jobs(logs)
    users = by_name(jobs(logs, "--by", "user", *HIDDEN))
    assert users == {alias("user", "zebedee1"): 8 + 2, alias("user", "zebedee2"): 4}
    listed = jobs(logs, "--list", *HIDDEN)
    first, third = (next(run for run in listed if run["id"] == id) for id in "13")
    assert first["name"] == alias("job", "zebedee-fold")
    assert first["group"] == alias("group", "zebedeegrp")
    assert (third["name"], third["group"]) == (None, None)


@pytest.mark.slow
def test_search_filters_and_allocations_know_only_pseudonyms(logs):
    dataset = hidden(logs)
    runs = dataset.runs()

    def found(words):
        return sorted(matching(runs, period_window(runs, "all"), words).collect()["id"])

    assert found(SECRET) == []
    assert found(alias("job", "zebedee-train")) == found(alias("user", "zebedee2")) == ["2"]
    assert jobs(logs, "--user", "zebedee2", *HIDDEN)["jobs"] == 0
    assert jobs(logs, "--user", alias("user", "zebedee2"), *HIDDEN)["core_hours"] == 4
    (grant,) = dataset.settings.allocations
    assert (grant.account, standings(dataset)[0].used) == (alias("account", "zebedeelab"), 8 + 4)
    assert dataset.origin == load_settings([logs], config="hidden.toml")
    assert dataset.jobs.runaways["name"].to_list() == [alias("job", "zebedee-runaway")]


def test_why_a_node_is_down_is_withheld_but_not_why_jobs_wait(logs):
    dataset = hidden(logs)
    series = dataset.sampled[dataset.choose()]
    assert down_now(dataset, series).select("node", "reason").rows() == [("n1", "(withheld)")]
    waits = wait_reasons(dataset, series, period_window(series, "all"))
    assert waits["reason"].to_list() == ["Priority"]


def test_a_row_leads_to_no_line_and_input_is_still_guarded(logs):
    assert source_line(hidden(logs).listings, "2024-03-01.log", 51) is None
    result = cli("export", logs, "-o", logs / "notes.txt", *HIDDEN)
    assert result.code == 2 and "one of the files being read" in result.err


def test_job_names_are_hashed_only_when_asked_for(tmp_path, monkeypatch):
    hashed, each = [], pseudonyms.Pseudonyms._each

    def counting(self, kind, names):
        hashed.extend(names if kind == "job" else [])
        return each(self, kind, names)

    monkeypatch.setattr(pseudonyms.Pseudonyms, "_each", counting)
    log = three_jobs(tmp_path / "jobs.txt")
    jobs(log, "--by", "user", *HIDDEN)
    assert hashed == []
    jobs(log, "--list", "--account", alias("account", "geo"), *HIDDEN)
    assert hashed == ["mesh"]


def test_two_users_never_merge(tmp_path, monkeypatch):
    monkeypatch.setattr(pseudonyms, "DIGEST_BYTES", 1)
    rows = (f"{n}|user{n}|@10:00|@11:00|1" for n in range(257))
    result = cli("jobs", sacct(tmp_path / "a", "JobID|User|Start|End|NCPUS", *rows), *HIDDEN)
    assert result.code == 2 and "two users would get the same pseudonym" in result.err


@pytest.mark.parametrize(
    ("name", "stays"),
    [
        ("2025/03/2025-03-01.log.gz", True),
        ("/jobs/jobs-2025-03-01.sacct", True),
        ("20260101", True),
        ("2017 07 24.log", True),
        ("ana-2025-03-01.log", False),
        ("2001234.txt", False),  # a project's number
        ("logan.txt", False),
    ],
)
def test_only_file_names_of_dates_and_plain_words_stay(name, stays):
    shown = pseudonyms.Pseudonyms(b"a key").file_name(name)
    assert shown == (name if stays else alias("file", name))


def test_the_key_comes_from_the_environment_then_the_file(logs, monkeypatch):
    write(Path("hidden.toml"), "anonymize = true", 'anonymize_key_file = "key"')

    def top():
        return jobs(logs, "--by", "user", *HIDDEN)["groups"][0]["name"]

    assert top() == alias("user", "zebedee1")
    monkeypatch.delenv(VARIABLE)
    for fault in ("No such file", "is empty"):
        result = cli("jobs", logs, *HIDDEN)
        assert (result.code, result.out) == (2, "") and fault in result.err
        write(Path("key"), " ")
    write(Path("key"), "another")
    assert top() == alias("user", "zebedee1", b"another")


def test_a_key_is_made_once_and_kept_private(tmp_path, monkeypatch):
    monkeypatch.delenv(VARIABLE)
    with ThreadPoolExecutor(8) as pool:
        (key,) = set(pool.map(find_key, [None] * 8))
    (file,) = (tmp_path / "config" / "clusteruse").iterdir()
    assert re.fullmatch(b"[0-9a-f]{64}", key) and file.read_bytes().strip() == key
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
