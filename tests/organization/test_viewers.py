"""What a Dataset holds for someone who is not staff."""

import gc
import json
from dataclasses import replace

import polars as pl
import pytest

from clusteruse.query import Query
from clusteruse.questions import allocations, charges, explore, jobs, spelling
from clusteruse.render.report import render_report
from clusteruse.settings import load_settings
from clusteruse.site import Site
from logparse.jobs import manifest
from tests.support.logs import steady, write
from tests.support.organization import HEADER, SETTINGS, centre
from tests.support.pages import opened, said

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
    by_account = Query(metrics=("core_hours",), by=("account",))
    for login, is_told in (("ana", True), ("bo", False)):
        seen = dataset.for_viewer(login)
        assert (jobs.FOLDED in " ".join(explore.ask([seen], by_account).notes)) == is_told
        assert (jobs.FOLDED in render_report(seen, Query())) == is_told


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


def test_a_balance_has_what_other_peoples_groups_spent(tmp_path):
    """Open XDMoD's tree places cy's run under the account that dee has used."""
    xdmod = 'logs = "logs"\n[organization]\nxdmod = {hierarchy = "h.csv", groups = "g.csv"}\n'
    write(tmp_path / "h.csv", "stray,Strays,")
    write(tmp_path / "g.csv", "g-cy,stray")
    whole = Site(load_settings(config=centre(tmp_path, xdmod + GRANT.format("stray")))).refresh()
    for dataset in (whole.for_viewer("dee"), whole):
        assert [each.used for each in allocations.standings(dataset)] == [16 + 8]


@pytest.mark.parametrize(
    ("where", "is_partial"),
    [
        ({"user": ["bo"]}, True),
        ({"user": ["cy"]}, True),
        ({"account": ["cells"]}, True),
        ({"user": ["ana"]}, False),
        ({"account": ["stars"], "queue": ["batch"]}, False),
    ],
)
def test_a_report_says_when_masked_jobs_may_be_missing_from_it(whole, where, is_partial):
    query = Query(where=where)
    assert ("only a part" in render_report(whole.for_viewer("ana"), query)) == is_partial
    assert "only a part" not in render_report(whole, query)


def test_a_pi_is_told_that_members_may_have_run_more(whole):
    assert "under other people" in render_report(whole.for_viewer("ana"), Query())
    assert "under other people" not in render_report(whole.for_viewer("dee"), Query())


@pytest.fixture
def two_trees(tmp_path):
    """bo leads physics, which has quarks under it on a, and stars on b. Both ran on b."""
    times = "2024-03-01T00:00:00|2024-03-01T01:00:00|2024-03-01T02:00:00"
    for cluster, child, ran in (("a", "quarks", ["quarks"]), ("b", "stars", ["quarks", "stars"])):
        runs = (f"{n}|j|ana|g|{each}|batch|{times}|COMPLETED|1" for n, each in enumerate(ran, 1))
        write(tmp_path / cluster / "jobs.sacct", HEADER.strip(), *runs)
        line = {"slurm": "account", "cluster": cluster, "account": child, "parent": "physics"}
        write(tmp_path / cluster / "slurm-accounts.jsonl", json.dumps(line))
    write(tmp_path / "accounts.csv", "account,pi", "physics,bo")
    config = write(
        tmp_path / "c.toml",
        *('timezone = "UTC"', "[organization]", 'accounts = "accounts.csv"'),
        *("[[rates]]", "core_hour = 1", GRANT.format("physics")),
        *(f'[[clusters]]\nname = "{name}"\nlogs = "{name}"' for name in "ab"),
    )
    return [Site(each).refresh() for each in load_settings(config=config).each_store]


def test_a_centres_bill_places_an_account_by_the_tree_that_has_it(two_trees):
    bill = charges.bill_for(two_trees, "2024-03", "all")
    assert bill.accounts["account", "level1", "pi", "billed"].rows() == [
        ("quarks", "physics", "bo", 2),
        ("stars", "physics", "bo", 1),
    ]
    stars = bill.statement("stars")
    assert stars.about == ["PI: bo"]
    assert [(each.allocation.account, each.used) for each in stars.balances] == [("physics", 2)]
    assert not any("left out" in note for note in bill.notes)


def test_a_pis_statement_says_which_cluster_it_leaves_out(two_trees):
    bill = charges.bill_for([each.for_viewer("bo") for each in two_trees], "2024-03", "all")
    quarks = bill.statement("quarks")
    assert quarks.total["billed"] == 1
    (note,) = (each for each in quarks.caveats if "left out" in each)
    assert note.startswith("b: The runs of quarks there")


def test_a_user_is_not_told_that_no_allocations_are_set(tmp_path):
    proxy = 'user_header = "X-User"\ntrusted_proxies = ["127.0.0.1"]\nstaff = ["root"]\n'
    config = centre(tmp_path, SETTINGS + GRANT.format("cells") + "[sign_in]\n" + proxy)
    text = said(opened(config=config, page="jobs", tab="allocations"))
    assert "None of your accounts has an allocation" in text
