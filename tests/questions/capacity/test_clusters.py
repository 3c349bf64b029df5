"""Named clusters."""

import pytest

from clusteruse.errors import InputError
from clusteruse.settings import load_settings
from tests.support.accounting import sacct, three_jobs
from tests.support.logs import cli, jobs, steady, summary, write

TWO = """
timezone = "Europe/Berlin"
[[clusters]]
name = "North"
logs = "n"
timezone = "Asia/Tokyo"
[[clusters]]
name = "South"
logs = ["s"]
cores = 10
"""


@pytest.fixture
def config(tmp_path):
    lines = steady("2024-03-01 00:00", 12, pairs="cluster=n1, cpu_used=25, cpu_total=100")
    write(tmp_path / "n" / "a", *lines)
    three_jobs(tmp_path / "s" / "a")
    return write(tmp_path / "clusteruse.toml", TWO)


def test_each_has_its_own_logs_zone_and_size(config):
    keys = ("cluster", "timezone", "utilization_percent")
    north, south = (summary("--config", config, "--cluster", name) for name in ("North", "South"))
    assert [north[key] for key in keys] == ["North", "Asia/Tokyo", 25]
    assert [south[key] for key in keys] == ["South", "Europe/Berlin", 50]


@pytest.mark.parametrize("command", ["summary", "jobs", "capacity", "export", "check"])
def test_they_are_never_merged(config, command):
    for flags in ([], ["--cluster", "East"]):
        result = cli(command, "--config", config, *flags)
        assert result.code == 2 and "pick with --cluster from: North, South" in result.err


def test_the_cluster_setting_picks_and_a_path_passes_over_them(config):
    write(config, 'cluster = "South"', TWO)
    assert jobs("--config", config)["core_hours"] == 20
    assert summary("--config", config, config.parent / "n")["timezone"] == "Europe/Berlin"


def test_two_may_share_a_folder(tmp_path):
    rows = ("1|a|@10:00|@11:00|4", "1|b|@10:00|@11:00|8")
    sacct(tmp_path / "x" / "a", "JobID|Cluster|Start|End|NCPUS", *rows)
    config = write(tmp_path / "c", *(f'[[clusters]]\nname = "{n}"\nlogs = "x"' for n in "ab"))
    assert [jobs("--config", config, "--cluster", n)["core_hours"] for n in "ab"] == [4, 8]
    assert cli("jobs", "--config", config, "--cluster", "a").err == ""


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f'logs = "x"\n{TWO}', "each has its own logs"),
        (TWO.replace("South", "North"), "two [[clusters]] are named 'North'"),
        (TWO.replace("cores = 10", "cpus = 10"), "line 7: clusters: Object contains unknown field"),
        (TWO.replace("Asia/Tokyo", "Asia/Tokio"), "Did you mean 'Asia/Tokyo'"),
        ('[[maintenance]]\nfrom = "soon"\nto = 2024-01-01', "line 1: maintenance: `from` is no"),
        ("[[maintenance]]\nfrom = 2024-01-02\nto = 2024-01-01", "must be before `to`"),
        (f'{TWO}[[capacity]]\ncores = 1\ncluster = "north"', "'north' is none of North, South"),
        ("target_percent = 0", "line 1: setting 'target_percent' must be a number above 0"),
        ("[events]\noutage = 3", "line 1: events: Object contains unknown field `outage`"),
    ],
)
def test_faults_in_the_settings_are_named(tmp_path, text, cause):
    with pytest.raises(InputError) as raised:
        load_settings(config=write(tmp_path / "c", text))
    assert cause in str(raised.value)
