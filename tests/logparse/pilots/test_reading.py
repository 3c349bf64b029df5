import gzip
import json
import os
import shutil
from datetime import datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from clusteruse.cli import run
from logparse import plausible
from logparse.pilots import documents, events
from tests.support.needs import ROOT
from tests.support.pilots import SESSION, T0, dump, line, profiles, session_files, sessions, write

JSON = f"{SESSION}.json"
OTHER = "rp.session.login.bob.019676.0000"
some = settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])


def is_whole(session):
    spent = [(pilot["tasks"], pilot["executing_core_s"]) for pilot in session["pilots"]]
    assert spent == [(3, 160), (1, 40)]
    assert (session["core_utilization_pct"], session["notes"]) == (40, [])
    return True


def faults(session):
    return [(os.path.basename(p["file"]), p["line"], p["reason"]) for p in session["problems"]]


def test_six_columns_and_units(stat):
    described = dump()
    described["unit"], described["umgr"] = described.pop("task"), described.pop("tmgr")
    described["session"] = described["session"][0]
    for unit in described["unit"]:
        unit["_id"] = unit.pop("uid")
    session = stat(profiles(old=True) | {JSON: described})
    assert is_whole(session)
    assert session["pilots"][1]["task_state_s"]["TMGR_SCHEDULING"]["mean"] == 52


def test_without_mongodb(stat):
    described = dump()
    big, small = described["pilot"]
    big["description"] |= {"nodes": 2, "cores": 0, "gpus": 0}
    big["resource_details"] = {"cores_per_node": 2, "gpus_per_node": 1}
    tasks = {task["uid"]: task for task in described["task"]}
    files = {
        f"{SESSION}.reg.json": {"cfg": {}},
        f"{SESSION}.reg.init.json": {"cfg": {}},
        "pmgr.0000.json": {"uid": "pmgr.0000", "pilots": [big, small]},
        "tmgr.0000.json": {"uid": "tmgr.0000", "tasks": tasks},
        "tmgr.0000.mid.json": {"uid": "tmgr.0000", "tasks": {"task.000000": {"state": "NEW"}}},
        "pilot.0000.resources.json": {"cpu": 4, "gpu": 2},
    }
    session = stat(profiles() | files)
    assert is_whole(session) and not faults(session)
    assert session["pilots"][0]["gpu_utilization_pct"] == 30


@pytest.mark.parametrize("named", ["", SESSION, JSON])
def test_a_dump_beside_its_folder(tmp_path, capsys, named):
    write(tmp_path / SESSION, profiles())
    write(tmp_path, {JSON: dump()})
    (session,) = sessions(capsys, "stat", tmp_path / named)
    assert is_whole(session)


def test_renamed_folders_and_dumps(tmp_path, capsys):
    write(tmp_path / "first", profiles() | {"dump.json": dump()})
    write(tmp_path / "a" / "second", profiles())
    write(tmp_path / "b" / "second", profiles())
    found = sessions(capsys, "stat", tmp_path)
    assert [session["session"] for session in found] == [SESSION, "second", "second~2"]
    assert is_whole(found[0])
    assert [len(session["pilots"]) for session in found] == [2, 2, 2]


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar"])
def test_an_archive_of_many(tmp_path, capsys, kind):
    write(tmp_path / "in" / SESSION, session_files())
    write(tmp_path / "in" / "deep" / OTHER, profiles() | {f"{OTHER}.json": dump()})
    found = sessions(capsys, "stat", shutil.make_archive(tmp_path / "all", kind, tmp_path / "in"))
    assert [session["session"] for session in found if is_whole(session)] == [SESSION, OTHER]


def test_two_sandboxes_and_a_copy_are_one_session(tmp_path, capsys):
    files = session_files()
    remote = {name: files.pop(name) for name in list(files) if name.startswith("pilot.")}
    files["tmgr.0000.prof.gz"] = gzip.compress(files.pop("tmgr.0000.prof").encode())
    write(tmp_path / "client" / SESSION, files)
    write(tmp_path / "sandbox" / SESSION, remote)
    shutil.make_archive(tmp_path / "copy", "gztar", tmp_path / "client")
    (session,) = sessions(capsys, "stat", tmp_path)
    assert is_whole(session)


def test_each_unusable_line_is_named(stat, monkeypatch):
    monkeypatch.setattr(events, "_BATCH_BYTES", 1000)
    lines = {
        "#time,event,comp,thread,uid,state,msg": None,
        "": None,
        "nan,advance,c,t,task.000000,DONE,": "it does not start with a time",
        f"{T0},advance,c,t": "too few fields",
        f"{T0},advance,c,t,task.000000,LOST,": "not a state of RADICAL-Pilot",
        f"{T0},advance,c,t,,NEW,": "a change of state without an id",
        "0021.5,advance,c,t,task.000000,NEW,": "its time is over a year from the others",
        f"{T0},advance,c,t,task.000000,AGENT_EXECUTING": "too few fields",
    }
    files = session_files() | {"z.prof": "\n".join(lines), "zz.prof": bytes(range(1, 32)) * 9}
    session = stat(files)
    assert is_whole(session) and session["span_s"] == 110
    named = [("z.prof", n, why) for n, why in enumerate(lines.values(), 1) if why]
    assert sorted(faults(session)) == [*named, ("zz.prof", None, "not text, so no RADICAL profile")]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (json.dumps(dump())[:-30], "not JSON"),
        ("", "not JSON"),
        ("[1]", "no session's JSON"),
        ('{"a": ' * 100_000, "nested too deeply"),
        ("{}", "no session, pilot or task"),
    ],
    ids=range(5),
)
def test_unusable_json_leaves_the_times(stat, content, reason):
    session = stat(profiles() | {JSON: content})
    assert session["t_x"] == 76
    assert [reason in why for _, _, why in faults(session)] == [True]


def test_one_bad_document_leaves_the_rest(stat):
    described = dump()
    described["task"][3]["description"]["ranks"] = -1
    described["task"].append("task.000004")
    described["task"][0]["return_value"] = [float("nan"), "\udc80"]
    session = stat(profiles() | {JSON: described})
    assert [pilot["core_utilization_pct"] for pilot in session["pilots"]] == [40, None]
    assert [why[:13] for _, _, why in faults(session)] == ["task number 4", "task number 5"]


def test_limits(stat, monkeypatch):
    monkeypatch.setattr(documents, "JSON_BYTES", 100)
    monkeypatch.setattr(events, "LISTED_PROBLEMS", 3)
    session = stat(session_files() | {"z.prof": "what\n" * 10})
    assert "MB of JSON" in faults(session)[0][2]
    assert (len(session["problems"]), session["problems_not_listed"]) == (4, 7)


def test_a_cut_archive_gives_what_came_before(tmp_path, capsys):
    write(tmp_path / "in" / SESSION, session_files() | {"zz.prof": os.urandom(300_000).hex()})
    archive = shutil.make_archive(tmp_path / "cut", "gztar", tmp_path / "in")
    os.truncate(archive, 200_000)
    (session,) = sessions(capsys, "stat", archive)
    assert is_whole(session)
    assert any("damaged" in why for _, _, why in faults(session))


@pytest.mark.parametrize("name", ["dump.json.gz", f"{JSON}.gz"])
def test_a_damaged_dump_is_named_whatever_it_is_called(tmp_path, capsys, name):
    cut = gzip.compress(json.dumps(dump()).encode())[:-20]
    folder = write(tmp_path / "run", profiles() | {name: cut})
    assert run(["pilots", "stat", str(folder)]) == 0
    assert capsys.readouterr().err.count(f"{name}: damaged: ") == 1


def test_the_sample(capsys):
    (session,) = sessions(capsys, "stat", ROOT / "log" / "sample" / "pilots")
    assert (session["tasks"], session["notes"], session["problems"]) == (6, [], [])


@pytest.mark.slow
@some
@given(st.randoms(use_true_random=False), st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_order_files_repeats_and_line_ends_do_not_matter(stat, draw, end, old):
    lines = "".join(profiles(old=old).values()).splitlines()
    lines += draw.sample(lines, 5)
    draw.shuffle(lines)
    cut = draw.randrange(len(lines))
    assert is_whole(
        stat({JSON: dump(), "a.prof": end.join(lines[:cut]), "b.prof": end.join(lines[cut:])})
    )


@pytest.mark.slow
@some
@given(st.lists(st.text("ab ,.é#019-", max_size=12).filter(lambda text: text.count(",") < 5)))
def test_any_other_line_is_named_and_harms_nothing(stat, lines):
    session = stat(session_files() | {"z.prof": "\n".join(lines)})
    unusable = [n for n, text in enumerate(lines, 1) if text.strip()[:1] not in ("", "#")]
    assert is_whole(session)
    assert [number for _, number, _ in faults(session)] == unusable


def moved(files, folder):
    return {f"{folder}/{name}": content for name, content in files.items()}


def named(uid):
    return dump() | {"session": [{"uid": uid}]}


@pytest.mark.parametrize(
    ("files", "ids"),
    [
        (moved(profiles(), f"{SESSION}/profiles") | {f"{SESSION}/{JSON}": dump()}, [SESSION]),
        (moved(profiles(), "run/a/b") | {"run.json": dump()}, [SESSION]),
        (moved(profiles() | {"rp.session.mine.json": dump()}, "rp"), ["rp.session.mine"]),
        (moved(profiles(), "mine") | {"dump.json": named("mine")}, ["mine"]),
        (moved(profiles() | {"d.json": {"version": 1} | dump()}, "run"), [SESSION]),
        (moved(profiles() | {"d.json": dump() | {"session": None}}, "run"), ["run"]),
        (moved(session_files() | {f"{SESSION}.cfg.json": {}}, SESSION), [SESSION]),
        (
            moved(profiles() | {"d.json": named("mine")}, "task.1/a")
            | moved(profiles() | {"d.json": named("mine")}, "task.1/b"),
            ["mine", "mine~2"],
        ),
    ],
    ids=range(8),
)
def test_each_way_of_filing_a_session(tmp_path, capsys, files, ids):
    found = sessions(capsys, "stat", write(tmp_path, files))
    assert [session["session"] for session in found if is_whole(session)] == ids


def test_sessions_that_only_share_a_folder_stay_apart(tmp_path, capsys):
    files = {"1.json": named("one"), "2.json": named("two")}
    write(tmp_path, files | moved(profiles(), "task.1/a") | moved(profiles(), "task.1/b"))
    assert [each["session"] for each in sessions(capsys, tmp_path)] == ["a", "b", "one", "two"]


def test_a_dump_among_its_profiles_and_a_link_to_them(tmp_path, capsys):
    write(tmp_path / "run", profiles() | {"dump.json": named("mine")})
    (tmp_path / "latest").symlink_to(tmp_path / "run")
    for paths in ([tmp_path / "run" / "dump.json"], [tmp_path / "run", tmp_path / "latest"]):
        (session,) = sessions(capsys, "stat", *paths)
        assert is_whole(session)


MACHINE = {"cores_per_node": 2, "gpus_per_node": 1}
THREADED = MACHINE | {"system_architecture": {"smt": 4, "blocked_cores": [0]}}


@pytest.mark.parametrize(
    ("asked", "rcfg", "size"),
    [
        (MACHINE, THREADED, [4, 2]),
        ({}, THREADED | {"label": "site.big"}, [14, 2]),
        ({}, MACHINE | {"label": "site.other"}, [None, None]),
        ({}, MACHINE, [None, None]),  # it may be the other pilot's
    ],
)
def test_a_pilot_that_gives_only_its_nodes(stat, asked, rcfg, size):
    described = dump()
    described["pilot"][0]["description"] = {"resource": "site.big", "nodes": 2} | asked
    big = stat({JSON: described, f"{SESSION}.reg.json": {"rcfg": rcfg}})["pilots"][0]
    assert [big["cores"], big["gpus"]] == size


@pytest.mark.parametrize("key", [b"\xff", rb"\udc80"])
def test_a_stray_byte_in_a_managers_file(stat, key):
    manager = b'{"uid": "tmgr.0000", "' + key + b'": 1, "tasks": {}}'
    assert is_whole(stat(session_files() | {"tmgr.0000.json": manager}))


def test_a_dump_keeps_numbers_too_large_for_json_as_text(tmp_path, capsys):
    sizes = f'"sizes": [1e999, {"9" * 5000}, 7, -0.5]'
    text = json.dumps(dump()).replace('"uid": "pmgr.0000"', f'"uid": "pmgr.0000", {sizes}')
    (session,) = sessions(capsys, "dump", write(tmp_path, {JSON: text}))
    assert session["dump"]["pmgr"]["pmgr.0000"]["sizes"] == ["1e999", "9" * 5000, 7, -0.5]


def test_a_time_after_the_present_is_named_though_the_session_is_recent(stat, monkeypatch):
    monkeypatch.setattr(plausible, "latest", lambda: datetime(2023, 11, 16))  # T0 is on the 14th
    session = stat(session_files() | {"z.prof": line(9 * 86_400, "put", "task.000000")})
    assert is_whole(session) and session["span_s"] == 110
    assert faults(session) == [("z.prof", 1, "its time is in the future")]


def test_a_reset_clock_is_rejected_though_it_wrote_most_lines(stat):
    session = stat(session_files() | {"a.prof": line(5 - T0, "put", "task.000000") * 500})
    assert is_whole(session) and len(faults(session)) == 500


def test_a_stop_before_its_start_is_named_and_in_no_duration(stat, monkeypatch):
    monkeypatch.setattr(events, "_BATCH_BYTES", 100)
    early = line(15, "advance", "task.000001", "AGENT_STAGING_OUTPUT_PENDING")
    script = line(60, "exec_start", "task.000003") + line(58, "exec_stop", "task.000003")
    session = stat(session_files() | {"z.prof": f"#\n{early}{script}"})
    assert faults(session) == [("z.prof", n, "a stop before its start") for n in (2, 4)]
    big, small = session["pilots"]
    assert big["task_state_s"]["AGENT_EXECUTING"] == {"n": 2, "mean": 25, "std": 15}
    assert small["library_utilization_cpu"] is None
