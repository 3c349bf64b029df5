import pytest

from clusteruse.cli import run
from tests.support.pilots import PASSWORD, SESSION, TASKS, dump, session_files, sessions, write

ALONE = "rp.session.login.bob.019676.0000"


@pytest.fixture
def folder(tmp_path):
    alone = dump({})
    del alone["pilot"][1]
    write(tmp_path / SESSION, session_files())
    return write(tmp_path, {f"{ALONE}.json": alone})


def printed(capsys, *arguments, code=0):
    assert run(["pilots", *map(str, arguments)]) == code
    return "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("flags", "ids"),
    [
        ([], [SESSION, ALONE]),
        (["--filter", "pilots > 1"], [SESSION]),
        (["--filter", "pilots=1"], [ALONE]),
        (["--filter", "pilots < 1"], []),
        (["--session", ALONE], [ALONE]),
        (["--session", f"{ALONE},{SESSION}"], [SESSION, ALONE]),
    ],
)
def test_choosing_sessions(folder, capsys, flags, ids):
    assert [each["session"] for each in sessions(capsys, folder, *flags)] == ids


def test_the_tables(folder, capsys):
    lines = [line.split() for line in printed(capsys, "list,stat", folder).splitlines()]
    assert [SESSION, "2023-11-14", "22:13:20", "110.0", "2", "4", "40.0"] in lines
    assert ["GPU", "utilization", "30.0%"] in lines
    assert ["AGENT_EXECUTING", "1", "40.000", "0.000"] in lines
    assert ["core", "utilization", "not", "recorded"] in lines


def test_sort_tree_and_dump(folder, capsys):
    (found,) = sessions(capsys, "sort,tree,dump", folder / SESSION)
    assert found["objects"] == {
        "pmgr": ["pmgr.0000"],
        "pilot": ["pilot.0000", "pilot.0001"],
        "tmgr": ["tmgr.0000"],
        "task": list(TASKS),
    }
    assert found["tree"]["pmgr"] == {"pmgr.0000": {"uid": None}}
    assert found["dump"]["task"]["task.000002"]["description"]["cores_per_rank"] == 4
    assert found["dump"]["session"][SESSION]["cfg"]["dburl"] == "mongodb://***@db.invalid:27017/rp"


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_no_password_or_control_character_gets_out(tmp_path, capsys, flags):
    url = f"ssh://alice:{PASSWORD}@login"
    files = session_files(TASKS | {f"{url}\x1b[2J": TASKS["task.000003"]})
    files[f"{SESSION}.json"]["pilot"][0] |= {"description": {"resource": url}, url: [url]}
    files[f"alice:{PASSWORD}@host.prof"] = f"{url}\n"
    text = printed(capsys, "list,tree,dump,sort,stat", write(tmp_path / SESSION, files), *flags)
    text += printed(capsys, url, code=2) + printed(capsys, tmp_path, "--session", url, code=2)
    assert "ssh://***@login" in text
    assert PASSWORD not in text and "\x1b" not in text


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("mongodb%3A%2F%2Falice%3As3cr3t%40db", "mongodb%3A%2F%2F***%40db"),
        ("cut at mongodb://alice:s3cr3t", "cut at mongodb://***"),
        ("export DB_PASSWORD='s3 cr3t' N=4", "export DB_PASSWORD=*** N=4"),
        ("run --token s3cr3t --steps 4", "run --token *** --steps 4"),
        ("{'password': 's3cr3t', 'n': 4}", "{'password': ***, 'n': 4}"),
        (["--password", "s3cr3t", "--steps", "4"], ["--password", "***", "--steps", "4"]),
        ("tcp://10.0.0.1:10001 tcp://[::1]:80/a", "tcp://10.0.0.1:10001 tcp://[::1]:80/a"),
    ],
)
def test_secrets_in_a_tasks_commands(tmp_path, capsys, given, shown):
    files = session_files()
    files[f"{SESSION}.json"]["task"][0]["description"]["pre_exec"] = given
    (found,) = sessions(capsys, "dump", write(tmp_path / SESSION, files))
    assert found["dump"]["task"]["task.000000"]["description"]["pre_exec"] == shown


def test_anonymized(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("CLUSTERUSE_ANONYMIZE_KEY", "key")
    files = session_files(TASKS | {"alice.run": ("pilot.0001", 1, 0, 60, 70, "DONE")})
    logs = write(tmp_path / "alice" / SESSION, files | {"alice.prof": "alice\n"}).parent
    write(logs, {"alice.tgz": b"\x1f\x8b alice", "on.toml": "anonymize = true"})
    flags = (logs, "--config", logs / "on.toml")
    assert "alice" not in printed(capsys, "list,sort,stat", *flags)
    assert "alice" not in printed(capsys, "sort,stat", *flags, "--json")
    (found,) = sessions(capsys, "stat", *flags)
    assert found["session"].startswith("session-") and found["core_utilization_pct"] == 42
    assert sessions(capsys, *flags, "--session", found["session"])
    assert "no session" in printed(capsys, *flags, "--session", SESSION, code=2)
    for mode in ("tree", "dump"):
        assert "withheld" in printed(capsys, mode, *flags, code=2)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["stats", "."], "neither a path nor among list"),
        (["./gone"], "No such file"),
        (["."], "no RADICAL-Pilot session in ."),
        ([".", "--filter", "tasks > 1"], "--filter takes"),
    ],
)
def test_mistakes(capsys, arguments, said):
    assert said in printed(capsys, *arguments, code=2)
