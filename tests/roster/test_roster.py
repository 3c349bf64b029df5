"""The roster: its file, its command, and its hosts against their readings."""

import json
import os
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest

from clusteruse import Roster
from clusteruse.cli import run
from clusteruse.demo import write_roster
from clusteruse.questions.gpus.board import board
from clusteruse.questions.roster import Absence, absences, missing_hosts, model_table
from clusteruse.roster import roster_for
from clusteruse.settings import Settings
from clusteruse.site import Site

FILE = Path("gpu_roster.yaml")
GOOD = """\
hosts:
  g1: {rack: 4, since: 2024-01-31}
  g2:
models:
  big:
    label: Big one
    gpu_url: http://G1.example:8000/v1
    max_concurrent: 4
    context: 8192
    tiers: [pro, enterprise, pro]
    extra: passed over
  3.10:
  solo: {tiers: pro}
  none: {tiers: []}
"""
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


def loaded(text):
    FILE.write_text(text)
    roster = Roster(FILE)
    ok, message = roster.load()
    assert ok, message
    return roster


def printed(capsys, *arguments):
    code = run(["roster", *arguments])
    return code, *capsys.readouterr()


def test_keys_and_defaults(capsys):
    FILE.write_text(GOOD)
    assert Roster(FILE).load() == (True, "Loaded 4 models and 2 hosts")
    found = json.loads(printed(capsys, "--json")[1])
    assert found["hosts"] == {"g1": {"rack": 4, "since": "2024-01-31"}, "g2": None}
    assert found["tiers"] == {"pro": ["big", "solo"], "enterprise": ["big", "3.10"]}
    assert found["models"]["3.10"] == {
        "label": "3.10",
        "host": None,
        "gpu_url": "",
        "sidecar_url": "",
        "max_concurrent": 1,
        "context": 65536,
        "tiers": ["enterprise"],
    }
    assert "big Big one g1.example 4 8,192 pro, enterprise" in " ".join(printed(capsys)[1].split())


@pytest.mark.parametrize("text", ["", "# none\n", "models:\nhosts:\n"])
def test_an_empty_roster_replaces_a_full_one(text):
    roster = loaded(GOOD)
    FILE.write_text(text)
    assert roster.load() == (True, "Loaded 0 models and 0 hosts")
    assert (roster.models, roster.hosts, roster.tiers) == ({}, {}, {})


def test_merged_settings_can_be_overridden():
    roster = loaded("base: &b {context: 7, max_concurrent: 2}\nmodels: {m: {<<: *b, context: 9}}")
    assert (roster.models["m"].context, roster.models["m"].max_concurrent) == (9, 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("models:\n  a:\n  b: [\n", ", line 4: not valid YAML"),
        ("models:\n\ta:\n", ", line 2: not valid YAML"),
        ("models:\n  a:\n  a:\n", ", line 3: 'a' is in models twice; the first is on line 2"),
        ("hosts:\n  a:\n    x: 1\n    x: 2\n", ", line 4: 'x' is in a host's settings twice"),
        ("- a\n", ", line 1: the roster must be a mapping"),
        ("models:\n  a:\n  b: text\n", ", line 3: model 'b' must be a mapping"),
        ("models:\n  a:\n    context: 8k\n", ", line 3: context of model 'a' must be a whole"),
        ("models:\n  a: {max_concurrent: yes}\n", ", line 2: max_concurrent of model 'a' must"),
        ("models:\n  a: {context: -1}\n", ", line 2: context of model 'a' must"),
        ("models:\n  a:\n    tiers: x, y\n", ", line 3: tiers of model 'a' needs brackets"),
        ("models:\n  a: {tiers: [[x]]}\n", ", line 2: tiers of model 'a' must be a list"),
        ("models:\n  a: {gpu_url: 'http://[g1'}\n", ", line 2: gpu_url of model 'a' must be an"),
        ("hosts:\n  a: !!python/object/apply:os.getpid []\n", ", line 2: a tag is not allowed"),
        ("hosts: &h\n  a: *h\n", ", line 2: an alias is inside"),
        ("hosts:\n  a: \0\n", ", line 2: has a control character"),
        ("hosts:\n  a: \udc81\n", ", line 2: not UTF-8"),
        pytest.param(BOMB, ", line 15: too large once", id="aliases"),
        pytest.param("[" * 5000, ", line 1: nested more than", id="depth"),
        pytest.param("#" * 300_000, ": larger than 256 KiB", id="size"),
        (None, ": No such file"),
        ("modles:\n  a:\n", ", line 1: 'modles' is passed over as it is not spelt 'models', which"),
        ("# x\nchat: {context: 1}\n", ", line 2: 'chat' is under neither hosts nor models"),
        ("hosts:\n  g1:\n  models:\n    a: {context: 1}\n", ", line 3: 'models' is indented under"),
        ("hosts:\n  g1:\n  models:\n  a: {context: 1}\n", ", line 3: 'models' is indented under"),
        ("hosts:\n  models:\n    a:\n", ", line 2: 'models' is indented under hosts"),
    ],
)
def test_a_bad_edit_keeps_the_last_good_roster(capsys, text, fault):
    roster = loaded(GOOD)
    FILE.unlink() if text is None else FILE.write_bytes(text.encode(errors="surrogateescape"))
    ok, message = roster.load()
    assert not ok and message.startswith(f"{FILE}{fault}")
    assert (list(roster.models), len(roster.hosts)) == (["big", "3.10", "solo", "none"], 2)
    assert printed(capsys) == (2, "", f"clusteruse: {message}\n")


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("hosts: {g1: }\nmodles: {a: }", 2, "'modles' is passed over as it is not spelt 'models'"),
        ("hosts: {g1: }\nModels: {a: }", 2, "spelt 'models'"),
        ("host: {g1: }\nmodels: {a: }", 1, "spelt 'hosts'"),
        ("hosts: {g1: }\nllms: {a: }", 2, "'llms' is under neither hosts nor models"),
        ("hosts:\n  g1:\ng2:", 3, "'g2' is under neither"),
        ("models:\n  a:\nb:\n  context: 1", 3, "'b' is under neither"),
        ("models:\n  a:\ntiers: [pro]", 3, "'tiers' is outside any model"),
        ("models:\n  a:\n    tier: [pro]", 3, "'tier' is passed over as it is not spelt 'tiers'"),
        ("models:\n  a:\n    teir: pro", 3, "spelt 'tiers'"),
        ("models:\n  a:\n    GPU-URL: g1", 3, "spelt 'gpu_url'"),
        ("models:\n  a:\n    url: g1", 3, "spelt 'gpu_url'"),
        ("models:\n  a:\n    max_concurrency: 2", 3, "spelt 'max_concurrent'"),
        ("models:\n  a:\n    context_window_size: 2", 3, "spelt 'context'"),
        ("b: &b {lable: x}\nmodels:\n  m: {<<: *b}\n  n: {<<: *b}", 1, "spelt 'label'"),
        ("models:\n  a:\n    b:\n      context: 1", 3, "'b' is indented under model 'a'"),
        ("models:\n  a:\n    b:\n    context: 1", 3, "'b' is indented under model 'a'"),
        ("models:\n  a:\n    hosts: {g1: }", 3, "'hosts' is indented under model 'a'"),
        ("models:\n  a:\n  hosts:\n    g1:", 3, "'hosts' is read as a model"),
        ("models:\n  a:\n  tiers:", 3, "'tiers' is read as a model"),
        ("hosts:\n  g1:\n    g2: {rack: 4}", 3, "'g2' is indented under host 'g1'"),
        ("hosts:\n  g1: {rack: 4}\n  g2:\n  rack: 5", 4, "'rack' is read as a host"),
        ("hosts:\n  g1:\n  a: {gpu_url: g1}", 3, "'a' has a model's settings"),
        ("hosts:\n  g1:\n  model:\n    a: {context: 1}", 3, "'model' has a model's settings"),
    ],
)
def test_a_misplaced_key_is_loaded_with_a_warning(capsys, text, line, said):
    roster = loaded(text)
    (warning,) = roster.warnings
    assert warning.startswith(f"{FILE}, line {line}: ") and said in warning
    assert roster.load()[1].endswith(f". {warning}")
    assert printed(capsys, "--json")[::2] == (0, f"clusteruse: {warning}\n")


@pytest.mark.parametrize(
    ("text", "models", "hosts"),
    [
        (GOOD, 4, 2),
        (
            "version: 2\nx-site: {a: 1, a: 2}\nmodels: {m: {owner: ann, x-tier: 1, env: {a: 1}}}",
            1,
            0,
        ),
        ("model_defaults: {big: &b {context: 7}}\nmodels: {m: {<<: *b}}", 1, 0),
        ("hosts: {g1: {models: [chat], label: One, tier: 1, eth0: {mtu: 9000}}}", 0, 1),
        ("models: {context: {label: A model of that name}}", 1, 0),
    ],
)
def test_a_sites_own_keys_get_no_warning(text, models, hosts):
    roster = loaded(text)
    assert (len(roster.models), len(roster.hosts), roster.warnings) == (models, hosts, [])


def test_what_may_be_meant_opens_whole():
    assert loaded("hosts: {models: {rack: 4}}").hosts == {"models": {"rack": 4}}
    assert list(loaded("old: {a: 1, a: 2, [b]: 3}\nmodels: {m: }").models) == ["m"]


def test_models_under_a_host_are_refused_only_where_the_edit_loses_them():
    text = "hosts:\n  g1:\n    models:\n      a: {context: 1}\n"
    roster, stored = loaded(GOOD), loaded(text)
    assert stored.hosts == {"g1": {"models": {"a": {"context": 1}}}}
    assert "line 3: 'models' is indented under host 'g1'" in stored.warnings[0]
    assert roster.load() == (False, f"{FILE}, line 3: 'models' is indented under host 'g1'")
    assert len(roster.models) == 4


def test_many_warnings_are_counted():
    roster = loaded("models:\n" + "".join(f"  m{n}: {{tier: x}}\n" for n in range(25)))
    assert roster.warnings[20:] == [f"{FILE}: and 5 more"]


def test_a_pipe_is_not_waited_for():
    os.mkfifo(FILE)
    assert Roster(FILE).load() == (False, f"{FILE}: not a file")


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("http://ann:SECRET@g1:8000/v1", "http://***@g1:8000/v1"),
        ("http://SECRET@g1", "http://***@g1"),
        ("http://ann:SECRET@SECRET/#SECRET@g1/", "http://***@g1/"),
        ("http://ann:SECRET SECRET@g1", "http://***@g1"),
        ("ann:SECRET@g1:8000", "***@g1:8000"),
        ("https://g1/v1?token=SECRET&SECRET", "https://g1/v1?token=***&***"),
        ("https://g1/v1?token=SECRET@SECRET", "https://g1/***"),
        ("https://ana:123/SECRET@g1:80/v1", "https://***@g1:80/v1"),
        ("https://g1:80/models/m@2", "https://g1:80/***"),
    ],
)
def test_logins_are_masked(capsys, url, shown):
    roster = loaded(
        f"hosts: {{g1: {{urls: ['{url}'], api_key: SECRET}}}}\n"
        f"models: {{m: {{gpu_url: '{url}', sidecar_url: '{url}', label: 'at {url}'}}}}"
    )
    assert (roster.models["m"].gpu_url, roster.models["m"].host) == (shown, "g1")
    assert "SECRET" not in str([printed(capsys), printed(capsys, "--json")])
    for bad in (f"models:\n  '{url}':\n  '{url}':", f"a: '{url}' x", "a: *SECRET", "a: !SECRET"):
        FILE.write_text(bad)
        ok, message = roster.load()
        assert not ok and "SECRET" not in message


def test_the_shared_roster_follows_its_file():
    assert roster_for(Settings()) is None
    FILE.write_text("models: {a:}")
    roster, before = roster_for(Settings()), FILE.stat().st_mtime_ns
    for name, time in (("b", before), ("c", 0)):
        FILE.write_text(f"models: {{{name}:}}")
        os.utime(FILE, ns=(time, time))
        assert list(roster_for(Settings()).models) == [name]
    FILE.unlink()
    assert roster_for(Settings()) is roster
    assert (list(roster.models), "No such file" in roster.fault) == (["c"], True)
    FILE.write_text("models: {c:}")
    assert roster_for(Settings()).fault is None
    assert "No such file" in roster_for(Settings(roster=Path("named.yaml"))).fault


def test_the_command_finds_the_file(capsys, monkeypatch):
    for name in ("variable", "argument"):
        Path(name).write_text(f"models:\n  {name}:")
    monkeypatch.setenv("ROSTER_PATH", "variable")
    assert list(json.loads(printed(capsys, "--json")[1])["models"]) == ["variable"]
    assert list(json.loads(printed(capsys, "argument", "--json")[1])["models"]) == ["argument"]


def test_hosts_against_their_readings(tmp_path):
    busy = 'users="ann", processes=1, util_pct=80, mem_used_mib=30, mem_total_mib=40'
    lines = [
        f"2026-03-01 08:00, host=old, gpu=0, {busy}",
        f"2026-03-01 10:00, host=g1, gpu=0, {busy}",
        '2026-03-01 10:00, host=g1, gpu=1, users="", processes=0, util_pct=0, mem_used_mib=0, '
        "mem_total_mib=80",
        *(f"2026-03-01 10:00, host={n}, gpu=0, {busy}" for n in ("g2.a.example", "g2.b.example")),
        '2026-03-01 10:00, host=hung, gpu=, fault="nvidia-smi hung"',
    ]
    (tmp_path / "gpus.log").write_text("\n".join(lines) + "\n")
    now = board(Site(Settings(logs=(tmp_path,))).refresh())
    hosts = ("g1.example", "192.0.2.7", "g2", "g2.a.example", "old.example", "g10", "g1.example.")
    roster = loaded(
        "hosts: {G1: {ip: 192.0.2.7}, old: , hung: , g2.c.example: }\nmodels:\n  bare: {tiers: x}\n"
        + "".join(f"  m{n}: {{gpu_url: 'http://{host}:80'}}\n" for n, host in enumerate(hosts))
    )
    assert absences(roster, now) == [
        Absence("old", datetime(2026, 3, 1, 8), None),
        Absence("hung", None, "nvidia-smi hung"),
        Absence("g2.c.example", None, None),
        Absence("g10", None, None),
    ]
    assert missing_hosts(roster, now) == ["old", "hung", "g2.c.example", "g10"]
    assert absences(roster, None)[0] == Absence("G1", None, None)
    g1, missing = ("reporting", 40, 25, 1), ("missing", None, None, None)
    # All collectors have stopped since, so nothing is known of the present.
    assert model_table(roster, now)["state", "util_pct", "free"].row(1) == ("stale", None, None)
    now = replace(now, newest=now.clock.now())
    assert model_table(roster, now).select("state", "util_pct", "mem_pct", "free").rows() == [
        *((None, None, None, None), g1, g1, ("ambiguous", None, None, None)),
        *(("reporting", 80, 75, 0), missing, missing, g1),
    ]
    assert model_table(roster, now, "x")["name"].to_list() == ["bare"]


@pytest.mark.parametrize("key", ["accessToken", "bmcPass", "api_key"])
def test_a_secret_is_known_by_its_key_in_any_spelling(tmp_path, key):
    (tmp_path / "r.yaml").write_text(f"hosts:\n  g1: {{{key}: SECRET, rack: 4}}\n")
    roster = Roster(tmp_path / "r.yaml")
    assert roster.load()[0]
    assert roster.hosts["g1"] == {key: "***", "rack": 4}


def test_no_shifted_line_changes_the_roster_in_silence(tmp_path):
    whole = loaded(write_roster(tmp_path).read_text())
    lines = FILE.read_text().splitlines()
    assert whole.warnings == []
    for n, line in enumerate(lines):
        for shifted in (f"  {line}", f"    {line}", line.removeprefix("  "), line.lstrip()):
            FILE.write_text("\n".join([*lines[:n], shifted, *lines[n + 1 :]]))
            roster = Roster(FILE)
            if roster.load()[0] and not roster.warnings:
                assert (roster.hosts, roster.models) == (whole.hosts, whole.models), shifted
