"""What raises a banner, and where."""

import pytest

from clusteruse.query import Query
from clusteruse.questions import grouping
from clusteruse.render.report import render_report
from logparse.files.stored import CacheDamaged
from tests.support.accounting import sacct, three_jobs
from tests.support.gpu_lines import polls
from tests.support.logs import cli, load, steady, write
from tests.support.pages import opened, rows, said, tiles

pytestmark = pytest.mark.slow
ODD = {
    "no cores are recorded": "777777|@10:00|@11:00|COMPLETED||node=1",
    "how many GPUs": "777777|@10:00|@11:00|COMPLETED||cpu=1,gres/shard=2",
    "likely runaway": "777777|2024-02-01T10:00:00|Unknown|RUNNING|01:00:00|cpu=1",
}


def banners(page):
    return " ".join(each.value for each in (*page.warning, *page.info)).replace("\\", "")


def quality(page):
    return next(each.label for each in page.expander if each.label.startswith("Data quality"))


@pytest.mark.parametrize("words", ODD)
@pytest.mark.parametrize("others", [999, 1000])
def test_one_odd_run_in_over_a_thousand_raises_no_banner(tmp_path, words, others):
    lines = (f"{n}|@10:00|@11:00|COMPLETED||cpu=1" for n in range(1, others + 1))
    log = sacct(tmp_path / "a", "JobID|Start|End|State|Timelimit|AllocTRES", *lines, ODD[words])
    for key in ("usage", "jobs", "explore"):
        page = opened(log, page=key)
        assert (words in banners(page)) == (others == 999)
    if words != "likely runaway":
        assert quality(page) == "Data quality (0 rejected, 0 conflicting, 1 warning)"
        page.session_state["graph_quality"] = True
    assert "777777" in said(page.run()) and "777777" in cli("jobs", log).err
    report = render_report(load(log), Query())
    assert "777777" not in report
    assert ("no end on record" in report) == (words == "likely runaway")
    assert ("The logs have faults" in report) == (others == 999 and words != "likely runaway")


def test_the_label_of_data_quality_counts_the_warnings_of_lines(tmp_path):
    lines = ("1|@10:00|@11:00|4|ODD", "2|@10:00|@11:00|4|ODDER", "3|@10:00|@11:00|4|FAILED")
    page = opened(sacct(tmp_path / "a", "JobID|Start|End|NCPUS|State", *lines))
    assert quality(page) == "Data quality (0 rejected, 0 conflicting, 2 warnings)"


@pytest.mark.parametrize("view", ["now", "history", "idle"])
def test_a_refused_roster_is_mentioned_on_every_tab(tmp_path, view):
    log = write(tmp_path / "a", *polls("g1", 0, "ann", count=3))
    write(tmp_path / "roster.yaml", "models: 5")
    config = write(tmp_path / "site.toml", 'roster = "roster.yaml"')
    assert "The roster was refused, so missing hosts go unnoticed. " in banners(
        opened(log, config=config, view=view)
    )


def test_the_roster_tab_calls_no_host_reporting_after_all_have_stopped(tmp_path):
    log = write(tmp_path / "a", *polls("g1", 0, "ann", count=3))
    write(tmp_path / "roster.yaml", "models:", "  chat: {gpu_url: 'http://g1:8000'}")
    config = write(tmp_path / "site.toml", 'roster = "roster.yaml"')
    (model,) = rows(opened(log, config=config, view="roster"), "Models")
    assert (model["host"], model["state"], model.get("free")) == ("g1", "Stale", None)


@pytest.mark.parametrize("key", ["jobs", "explore"])
def test_damage_to_the_cache_during_a_question_is_no_traceback(tmp_path, monkeypatch, key):
    def damaged(*_):
        raise CacheDamaged

    with monkeypatch.context() as patch:
        patch.setattr(grouping.Grouping, "_rows", damaged)
        page = opened(three_jobs(tmp_path / "a"), page=key)
    assert "The cache was damaged" in banners(page)
    assert tiles(page.run())["Core-hours"] == "20"


def test_a_named_cluster_that_holds_two(tmp_path):
    header = "JobID|Cluster|Start|End|NCPUS"
    sacct(tmp_path / "b" / "log", header, "1|b|@10:00|@11:00|100")
    sacct(tmp_path / "site" / "log", header, "1|a|@10:00|@11:00|1", "2|b|@10:00|@11:00|2")
    tables = (f'[[clusters]]\nname = "{name}"\nlogs = ["{name}"]' for name in ("b", "site"))
    config = write(tmp_path / "site.toml", *tables)
    page = opened(config=config)
    page.selectbox[0].set_value("site").run()
    assert (tiles(page)["Core-hours"], page.warning.len) == ("1", 0)
    assert page.selectbox[0].options == ["b", "site/a", "site/b"]
    page.selectbox[0].set_value("site/b").run()
    assert (tiles(page)["Core-hours"], page.query_params["cluster"]) == ("2", "site/b")
    for key in ("jobs", "explore"):
        page = opened(config=config, page=key, cluster="site/b")
        assert (tiles(page)["Core-hours"], page.warning.len) == ("2", 0)
    assert "--cluster site/b" in page.code[0].value

    assert "from: site/a, site/b" in cli("summary", "--config", config, "--cluster", "site").err
    for command in ("summary", "jobs", "query"):
        out = cli(command, "--config", config, "--cluster", "site/b", "--json").out
        assert '"core_hours":2.0' in out.replace(" ", "")


def test_a_message_names_ten_clusters_of_five_hundred(tmp_path):
    names = [f"c{n:03}" for n in range(500)]
    lines = (f"1|{name}|@10:00|@11:00|1" for name in names)
    log = sacct(tmp_path / "a", "JobID|Cluster|Start|End|NCPUS", *lines)
    samples = write(
        tmp_path / "b", *(steady("2024-03-01", 1, 5, f"queue={n}, cpu_used=1")[0] for n in names)
    )
    tables = (f'[[clusters]]\nname = "{name}"\nlogs = ["{name}"]' for name in names)
    for asked in (
        ("summary", log),
        ("summary", samples),
        ("summary", "--config", write(tmp_path / "site.toml", *tables)),
        ("jobs", log),
        ("jobs", log, "--cluster", "x"),
        ("query", log),
        ("query", log, "--where", "cluster=x"),
    ):
        assert f"{', '.join(names[:10])} and 490 more" in cli(*asked).err, asked


def test_a_figure_from_a_part_of_the_window_says_so(tmp_path):
    early = steady("2024-03-01 00:00", 9, 60, "cpu_used=50, cpu_total=100")
    late = "2024-03-01 09:00, cpu_used=50, cpu_total=100, nodes_offline=3, jobs_queued=1"
    log = write(tmp_path / "a.log", *early, late)
    for page, label in (("usage", "Mean nodes offline"), ("capacity", "Idle while jobs queued")):
        notes = {t.label: t.proto.delta_description for t in opened(log, page=page).metric}
        assert notes[label] == "from 10.0% of the time" != notes["Utilization"]
