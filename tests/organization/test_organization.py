"""People and accounts: as dimensions, as filters, and when their files are wrong."""

import json
import random
import re

import pytest

import clusteruse
from clusteruse.errors import InputError
from clusteruse.settings import load_settings
from clusteruse.sheets import read_sheet
from clusteruse.site import Site
from tests.support.logs import cli
from tests.support.needs import real_data
from tests.support.organization import ACCOUNTS, SETTINGS, centre, hours_by
from tests.support.pages import opened, rows

BY_COLLEGE = {"sci": 7, "med": 8, "unassigned": 16}
TREE = [("root", None), ("all", "root"), ("stray", "all"), ("cells", "all"), ("stars", "root")]


def printed(*arguments):
    status, out, _ = cli(*arguments)
    assert status == 0
    return out


def slurm_tree(folder, tree=TREE):
    lines = ({"slurm": "account", "cluster": "c", "account": a, "parent": p} for a, p in tree)
    (folder / "logs/slurm-accounts.jsonl").write_text("".join(json.dumps(n) + "\n" for n in lines))


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("college", BY_COLLEGE),
        ("department", {"physics": 7, "cells": 8, "unassigned": 16}),
        ("pi", {"bo": 5, "ana": 2, "cy": 8, "unassigned": 16}),
        ("funder", {"State": 5, "Trust": 2, "unassigned": 24}),
        ("career_stage", {"student": 5, "staff": 2, "unassigned": 24}),
    ],
)
def test_levels_pi_and_other_columns_are_dimensions(tmp_path, by, expected):
    config = centre(tmp_path)
    assert hours_by(config, by) == expected
    groups = json.loads(printed("jobs", "--config", config, "--by", by, "--json"))["groups"]
    assert {group["name"]: group["core_hours"] for group in groups} == expected
    first = next(iter(expected))
    assert hours_by(config, by, where={by: first}) == {first: expected[first]}
    assert first not in hours_by(config, by, exclude={by: first})
    assert by in printed("query", "--config", config, "--fields")


def test_a_parent_includes_its_children(tmp_path):
    config = centre(tmp_path)
    inside = {"quarks": 1, "stars": 2, "physics": 4}
    assert hours_by(config, "account", where={"account": "sci"}) == inside
    assert hours_by(config, "account", exclude={"account": "sci"}) == {"cells": 8, "stray": 16}
    assert not clusteruse.open(config=config).query(where={"account": "sci"}).notes
    asked = ("jobs", "--config", config, "--account", "med,stars", "--json")
    assert json.loads(printed(*asked))["core_hours"] == 10


def test_real_names_stand_beside_keys(tmp_path):
    asked = ("query", "--config", centre(tmp_path), "--metric", "core_hours", "--by")
    data = json.loads(printed(*asked, "college,user", "--json"))["data"]
    assert data[2] == {
        "college": "sci",
        "college_name": "Science, College of",
        "user": "ana",
        "user_name": "Åsa Test",
        "core_hours": 5,
    }
    assert data[0]["user_name"] is None
    assert re.search(r"Åsa Test \(ana\) +5\n", printed(*asked, "user"))
    assert "Åsa Test (ana)" in printed("report", *asked[1:3], "--period", "all", "-o", "-")


def test_the_pages_group_by_a_level(tmp_path):
    config = centre(tmp_path)
    expected = {"unassigned": 16, "Medicine": 8, "Science, College of": 7}
    for page, label in (("jobs", "Ranking"), ("explore", "Groups")):
        shown = rows(opened(config=config, page=page, by="college"), label)
        assert {row["college"]: row["core_hours"] for row in shown} == expected


def test_check_lists_what_is_unassigned(tmp_path):
    lines = printed("check", "--config", centre(tmp_path)).splitlines()
    assert lines[:-1] == [
        "unassigned: account 'stray' has no College, Department, PI or Funder (16 core-hours)",
        "unassigned: account 'cells' has no Funder (8 core-hours)",
        "unassigned: user 'dee' is not among the people (16 core-hours)",
    ]


@pytest.mark.parametrize(
    ("accounts", "message"),
    [
        (ACCOUNTS.replace(",med,cy", ",mde,cy"), "line 7: the parent 'mde' of 'cells' is unknown"),
        (
            ACCOUNTS.replace('of",,', 'of",stars,'),
            "line 2: a loop: 'sci' is its own parent, through 'stars', 'physics'",
        ),
        (ACCOUNTS + "x,,x\n", "line 8: a loop: 'x' is its own parent$"),
        (ACCOUNTS + "med,Physic\n", "line 8: 'med' is on line 6 too"),
        (ACCOUNTS + ",Nameless\n", "line 8: the account is empty"),
        (ACCOUNTS + "x,Arts, Fine,med,cy,State\n", "line 8: more cells than the header"),
        (ACCOUNTS + 'x,"Arts\ny,Law\n', "line 8: a quote is never closed"),
        ("name,parent\nx,y\n", "line 1: the header must name the columns account"),
        ("account,PI,pi\n", "line 1: two columns are named 'pi'"),
    ],
)
def test_a_fault_is_named_by_its_line(tmp_path, accounts, message):
    with pytest.raises(InputError, match=f"accounts.csv, {message}"):
        hours_by(centre(tmp_path, accounts=accounts), "college")


@pytest.mark.parametrize("seed", range(30))
def test_a_sheet_reads_the_same_however_it_was_saved(tmp_path, seed):
    rng = random.Random(seed)
    words = ["Søren", "a, b", 'the "x"', "c;d", "=1+1", "", "0012"]
    table = [[f"u{n}", rng.choice(words), rng.choice(words)] for n in range(rng.randint(1, 9))]
    delimiter, end = rng.choice(",;\t"), rng.choice(["\n", "\r\n", "\r"])

    def written(cell):
        plain = not re.search('[,;"]', cell) and rng.random() < 0.7
        return cell + " " * rng.randint(0, 1) if plain else '"' + cell.replace('"', '""') + '"'

    lines = [delimiter.join(map(written, row)) for row in [["User", "Name", "E-mail"], *table]]
    above = rng.choice([[], [f"sep={delimiter}"], ["Our people", ""]])
    text = end.join([*above, *lines, *[delimiter * 2] * rng.randint(0, 2)])
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    (tmp_path / "p.csv").write_bytes(text.encode(encoding))
    sheet = read_sheet(tmp_path / "p.csv", ["user"], {"e_mail": "email"})
    assert [[row.cells[k] for k in ("user", "name", "email")] for row in sheet.rows] == table
    assert sheet.rows[0].line == len(above) + 2


def test_edits_apply_at_once_and_a_bad_one_keeps_the_last(tmp_path):
    logs, file = clusteruse.open(config=centre(tmp_path)), tmp_path / "accounts.csv"
    assert hours_by(logs, "college") == BY_COLLEGE
    file.write_text(ACCOUNTS + "stray,,med\n")
    assert hours_by(logs, "college") == {"sci": 7, "med": 24}
    for bad in ("stray,,nowhere\n", "a,b,c,d,e,f\n"):
        file.write_text(ACCOUNTS + bad)
        assert hours_by(logs, "college") == {"sci": 7, "med": 24}
        (note,) = logs.query().notes
        assert note.startswith(f"An edit is not in use: {file}, line 8: ")
    file.write_text(ACCOUNTS)
    assert hours_by(logs, "college") == BY_COLLEGE
    assert not logs.query().notes


def test_its_files_may_lie_among_the_logs(tmp_path):
    config = centre(tmp_path, SETTINGS.replace('"logs"', '"."'))
    assert not clusteruse.open(config=config).query().notes


def test_a_column_whose_name_is_taken_says_whose_it_is(tmp_path):
    config = centre(tmp_path, people="user,group,department\nana,lab,Maths\n")
    assert hours_by(config, "user_group") == {"lab": 5, "unassigned": 26}
    assert hours_by(config, "user_department") == {"Maths": 5, "unassigned": 26}
    assert hours_by(config, "group")["g-ana"] == 5


def test_slurms_tree_needs_no_settings_and_gives_way_to_the_file(tmp_path):
    config = centre(tmp_path)
    slurm_tree(tmp_path)
    alone = clusteruse.open(tmp_path / "logs")
    assert hours_by(alone, "level1") == {"all": 24, "stars": 2, "unassigned": 5}
    assert alone.query(where={"account": "root"}).total["core_hours"] == 26
    assert hours_by(config, "college") == {"sci": 7, "med": 8, "all": 16}


def test_a_loop_in_slurms_tree_is_rejected(tmp_path):
    centre(tmp_path)
    slurm_tree(tmp_path, [*TREE, ("a", "b"), ("b", "a")])
    dataset = Site(load_settings([tmp_path / "logs"])).refresh()
    assert dataset.problems["line"].to_list() == [6, 7]
    assert dataset.counts == {
        "lines": 12,
        "kept": 10,
        "duplicates": 0,
        "conflicts": 0,
        "rejected": 2,
    }


def test_anonymizing_covers_all_of_it(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTERUSE_ANONYMIZE_KEY", "key")
    config = centre(tmp_path, f"anonymize = true\n{SETTINGS}")
    slurm_tree(tmp_path, [("root", None), ("stray", "root")])
    asked = ("query", "--config", config, "--json", "--by")
    said = printed("check", "--config", config)
    said += "".join(printed(*asked, by) for by in ("college,pi,funder", "user,career_stage"))
    assert not re.search(r"\b(sci|Science|med|stray|ana|bo|Test|State|Trust|student)\b", said)
    by_college = hours_by(config, "college")
    assert sorted(by_college.values()) == [7, 8, 16]
    college = next(key for key, hours in by_college.items() if hours == 7)
    assert sum(hours_by(config, "user", where={"account": college}).values()) == 7
    (tmp_path / "accounts.csv").write_text(ACCOUNTS + "secret,,o'hidden\n")
    with pytest.raises(InputError, match=r"line 8: the parent \(withheld\) of \(withheld\) is"):
        hours_by(config, "college")


def test_open_xdmods_own_files(tmp_path):
    """The figures are those of the test data's README."""
    names = {"names": "names", "hierarchy": "hierarchy", "groups": "group-to-hierarchy"}
    files = (f'{key} = "{real_data(f"organization/{name}.csv")}"' for key, name in names.items())
    (config := tmp_path / "c.toml").write_text(
        'columns = "JobID|JobIDRaw|Cluster|Partition|QOS|Account|Group|GID|User|UID|Submit|'
        "Eligible|Start|End|Elapsed|ExitCode|State|NNodes|NCPUS|ReqCPUS|ReqMem|ReqTRES|AllocTRES|"
        'Timelimit|NodeList|JobName"\n[organization]\n'
        'levels = ["college", "division", "department"]\n'
        f"xdmod = {{{', '.join(files)}}}"
    )
    log = real_data("scheduler/sacct/xdmod-phillips.log.gz")
    logs = clusteruse.open(log, config=config)
    expected = {"bio": 10_880.2728, "mps": 610.7733, "sbe": 276.9422}
    assert hours_by(logs, "college") == pytest.approx(expected, abs=1e-4)
    assert logs.query(by="college").frame["college_name"][0] == "Biological Sciences"
    assert set(hours_by(logs, "pi")) == {"chaff", "taifl", "aytinis"}
    assert hours_by(logs, "college", where={"account": "mps"}) == pytest.approx({"mps": 610.7733})
    remarks = printed("check", log, "--config", config)
    assert "hierarchy.csv, line 85: 'pos' replaces that of line 59" in remarks


def test_jobs_are_listed_and_found_by_real_names(tmp_path):
    config = centre(tmp_path)
    listed = clusteruse.open(config=config).jobs({"account": "quarks"})
    assert listed["user_name", "account_name"].rows() == [("Åsa Test", "Quark soup")]
    found = rows(opened(config=config, page="jobs", search="åsa soup"), "Jobs")
    assert [(row["id"], row["user"]) for row in found] == [("1", "Åsa Test (ana)")]
