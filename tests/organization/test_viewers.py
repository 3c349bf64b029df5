"""What a Dataset holds for someone who is not staff."""

import gc
from dataclasses import replace

import polars as pl
import pytest

from clusteruse.query import Query
from clusteruse.questions import allocations, explore, jobs, spelling
from clusteruse.render.report import render_report
from clusteruse.settings import load_settings
from clusteruse.site import Site
from logparse.jobs import manifest
from tests.support.logs import steady, write
from tests.support.organization import SETTINGS, centre

GRANT = '[[allocations]]\naccount = "{}"\ncore_hours = 100\nfrom = 2024-03-01\nto = 2024-12-31\n'


@pytest.fixture
def whole(tmp_path):
    settings = SETTINGS + "".join(map(GRANT.format, ("physics", "cells")))
    return Site(load_settings(config=centre(tmp_path, settings))).refresh()


def hours(dataset, by):
    """From the runs, and from the sums that the Jobs page keeps for all viewers."""
    query = spelling.question(["core_hours"], [by])
    answers = explore.ask([dataset], query), jobs.ask(dataset, query)
    thorough, quick = (dict(each.frame.select(by, "core_hours").rows()) for each in answers)
    assert thorough == quick
    return quick


@pytest.mark.parametrize(
    ("login", "by", "expected"),
    [
        ("dee", "user", {"dee": 16, "others": 15}),
        ("dee", "account", {"stray": 16, "others": 15}),
        ("dee", "name", {"of-dee": 16, "others": 15}),
        # ana leads stars, where bo has run. bo leads physics, and so all three accounts under it.
        ("ana", "user", {"ana": 5, "bo": 2, "others": 24}),
        ("bo", "account", {"quarks": 1, "stars": 2, "physics": 4, "others": 24}),
        ("bo", "department", {"physics": 7, "others": 24}),
        ("bo", "college", {"others": 31}),
        ("nobody", "group", {"others": 31}),
        (None, "user", {"others": 31}),
    ],
)
def test_other_people_are_one_group(whole, login, by, expected):
    assert sum(hours(whole, by).values()) == 31
    assert hours(whole.for_viewer(login), by) == expected
    assert "others" not in hours(whole, by)


def test_people_and_accounts_are_still_counted(whole):
    counted = Query(metrics=("users", "accounts"))
    for dataset in map(whole.for_viewer, ("ana", "dee", None)):
        assert jobs.ask(dataset, counted).total == {"users": 4, "accounts": 5}
        assert explore.ask([dataset], counted).total == {"users": 4, "accounts": 5}


def test_a_balance_has_what_unseen_accounts_below_it_spent(tmp_path):
    accounts = "account,parent\nphysics,\nquarks,physics\nstars,physics\n"
    settings = SETTINGS + "".join(map(GRANT.format, ("physics", "cells")))
    dataset = Site(load_settings(config=centre(tmp_path, settings, accounts))).refresh()
    seen = dataset.for_viewer("ana")
    assert hours(seen, "account") == {"physics": 6, "quarks": 1, "others": 24}
    assert [(each.allocation.account, each.used) for each in allocations.standings(seen)] == [
        ("physics", 7)
    ]


def test_what_is_added_later_is_withheld(whole, monkeypatch):
    """A new kind of data, and a new column of the runs."""
    tables, memos = (each | {"new": each["jobs"]} for each in (whole.tables, whole.memos))
    assert "new" not in replace(whole, tables=tables, memos=memos).for_viewer("dee").tables
    monkeypatch.setitem(manifest.RUN_SCHEMA, "comment", pl.String)
    rows = pl.LazyFrame({"user": ["cy", "ana"], "account": "a", "comment": ["mine", "theirs"]})
    rows = rows.cast({"user": pl.Categorical, "account": pl.Categorical})
    assert whole.for_viewer("cy").jobs.mask(rows).collect()["comment"].to_list() == [
        "mine",
        "others",
    ]


def test_a_login_finds_its_pseudonym(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTERUSE_ANONYMIZE_KEY", "key")
    dataset = Site(
        load_settings(config=centre(tmp_path, f"anonymize = true\n{SETTINGS}"))
    ).refresh()
    seen = hours(dataset.for_viewer("bo"), "user")
    assert seen.pop("others") == 24 and sorted(seen.values()) == [2, 5]
    assert all(name.startswith("user-") for name in seen)


def test_twenty_viewers_share_one_copy(tmp_path):
    config = centre(tmp_path)
    write(tmp_path / "logs/a.log", *steady("2024-03-01", 20_000))
    runs = (
        f"{n}|u{n % 20}|a{n % 7}|2024-03-02T00:00|2024-03-02T01:00|1" for n in range(10, 20_010)
    )
    write(tmp_path / "logs/more.sacct", "JobID|User|Account|Start|End|NCPUS", *runs)
    whole = Site(load_settings(config=config)).refresh()

    def large_frames_after(logins):
        for dataset in map(whole.for_viewer, logins):
            timeline = dataset.timeline(dataset.choose())
            assert timeline.snapshots.samples.height == 20_000 and timeline.accounting.levels
            assert hours(dataset, "user")[dataset.viewer.user] == 1000
        gc.collect()
        return sum(type(each) is pl.DataFrame and each.height >= 1000 for each in gc.get_objects())

    assert large_frames_after(["u0"]) == large_frames_after([f"u{n}" for n in range(20)]) > 0


def test_the_others_are_never_ranked_as_if_they_were_one(whole):
    seen = whole.for_viewer("ana")
    ranked = jobs.ask(seen, Query(metrics=("core_hours",), by=("user",))).ranked()
    assert ranked.frame["user", "is_rest"].rows() == [
        ("ana", False),
        ("bo", False),
        ("others", True),
    ]
    assert "The largest" in render_report(whole, Query(where={"user": ["ana", "bo", "cy"]}))
    assert "The largest" not in render_report(seen, Query())
