"""`clusteruse notices --send`, against a real SMTP server on loopback."""

import json
import os
import smtplib
import subprocess
import sys
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusteruse.errors import InputError
from clusteruse.notice_record import open_record, read_record
from tests.support.logs import cli, load, write
from tests.support.needs import ROOT
from tests.support.smtp import smtp_server
from tests.support.waste import job, notices, site, told

ANA, BEN, CAI = (f"{user}@example.org" for user in ("ana", "ben", "cai"))
RECORD = "clusteruse-notices.jsonl"


@pytest.fixture
def server(tmp_path):
    with smtp_server(tmp_path / "smtp") as running:
        yield running


def wasteful(folder, server, *settings, users=("ana", "ben", "cai", "dee"), **mail):
    jobs = [job(user, busy=1, name=f"{user}-fit") for user in users]
    return site(folder, jobs, *settings, server.toml(**mail))


def send(config):
    result = cli("notices", "--send", "--json", "--config", config)
    listed = json.loads(result.out)["notices"] if result.out else []
    return result, [each["status"] for each in listed]


def test_each_user_gets_one_message_and_only_with_send(tmp_path, server):
    config = wasteful(tmp_path, server)
    listed = notices(config)["notices"]
    assert [(n["user"], n["email"]) for n in listed] == [
        ("ana", ANA),
        ("ben", BEN),
        ("cai", CAI),
        ("dee", None),
    ]
    assert "Nothing was sent" in cli("notices", "--config", config).out
    assert not server.passwords and not (tmp_path / RECORD).exists()

    result, statuses = send(config)
    assert (result.code, statuses) == (0, ["sent", "sent", "sent", "no_address"])
    text = server.messages[0].get_content().replace("\r\n", "\n")
    assert text == listed[0]["message"] and text.startswith("Hello Ana Test,")
    assert "ana-fit" in text and "ben" not in text and "310 core-hours" in text
    assert cli("notices", "--config", config, "--show", "ana").out.endswith(text)

    assert send(config)[1] == ["cooldown", "cooldown", "cooldown", "no_address"]
    # Once the cooldown is over, these jobs have still been told of.
    entries = map(json.loads, (tmp_path / RECORD).read_text().splitlines())
    write(tmp_path / RECORD, *(json.dumps(e | {"time": "2024-03-02T00:00:00Z"}) for e in entries))
    assert send(config)[1] == ["no_address"]
    assert server.recipients == [ANA, BEN, CAI]


def test_a_refused_message_stops_no_other_and_is_tried_again(tmp_path, server):
    config = wasteful(tmp_path, server)
    server.answers = {("RCPT", ANA): "550 No such user", ("DATA", BEN): "451 Try later"}
    result, statuses = send(config)
    assert (result.code, statuses[:3]) == (1, ["refused", "refused", "sent"])
    assert "nothing was sent to ana" in result.err and "451 Try later" in result.err
    server.answers = {}
    assert send(config)[1][:3] == ["sent", "sent", "cooldown"]
    assert server.recipients == [CAI, ANA, BEN]


def test_a_server_that_hangs_leaves_one_message_in_doubt(tmp_path, server):
    server.answers["DATA", ANA] = "hang"
    result, statuses = send(wasteful(tmp_path, server, timeout_seconds=1))
    assert (result.code, statuses[:3]) == (1, ["in_doubt", "due", "due"])
    result, statuses = send(wasteful(tmp_path, server))
    assert statuses[:3] == ["in_doubt", "sent", "sent"] and server.recipients == [ANA, BEN, CAI]
    assert "The message to ana" in result.err and server.messages[0]["Message-ID"] in result.err


@pytest.mark.slow
@pytest.mark.parametrize(("command", "doubted"), [("RCPT", []), ("DATA", ["ben"])])
def test_sigkill_and_a_second_sender(tmp_path, server, command, doubted):
    config, server.answers[command, BEN] = wasteful(tmp_path, server), "hang"
    words = [sys.executable, "-m", "clusteruse", "notices", "--send", "--config", config]
    with subprocess.Popen(words, env=os.environ | {"PYTHONPATH": str(ROOT)}) as first:
        try:
            assert server.hanging.wait(60)
            assert "another `notices --send` is using" in send(config)[0].err
        finally:
            first.kill()
    server.answers = {}
    assert notices(config, "--send")["in_doubt"] == doubted
    assert server.recipients == [ANA, BEN, CAI]


@pytest.mark.slow
def test_stopped_at_each_step_it_mails_nobody_twice(tmp_path, server, monkeypatch):
    """The steps are each of the server's replies, and each line of the record."""
    config, outcomes = wasteful(tmp_path, server, users=["ana"]), set()
    for last in count():
        steps = count()

        def stopping(real, steps=steps, last=last):
            def step(*arguments):
                result = real(*arguments)
                if next(steps) == last:
                    raise KeyboardInterrupt
                return result

            return step

        with monkeypatch.context() as patch:
            patch.setattr(smtplib.SMTP, "getreply", stopping(smtplib.SMTP.getreply))
            patch.setattr(os, "fsync", stopping(os.fsync))
            if send(config)[0].code == 0:
                break
        doubted = notices(config, "--send")["in_doubt"]
        outcomes.add((len(server.envelopes), *doubted))
        server.envelopes.clear()
        (tmp_path / RECORD).unlink()
    assert outcomes == {(1,), (0, "ana"), (1, "ana")}


def test_a_record_that_is_cut_anywhere_keeps_its_whole_lines(tmp_path):
    lines = told("ana", 0, "sending"), told("ana", 0), told("søren", 1, "sending", later_key=1)
    whole, path = "\n".join(lines).replace("\\u00f8", "ø").encode() + b"\n", tmp_path / RECORD
    after = [[], ["sending"], ["sent"], ["sent", "sending"]]

    @given(st.integers(0, len(whole)))
    def check(size):
        path.write_bytes(whole[:size])
        kept = after[whole[:size].count(b"}")]
        with open_record(str(path)) as record:
            assert [each.status for each in record.entries] == kept
            record.add(added)
        assert [each.status for each in read_record(str(path))] == [*kept, "refused"]

    (added,) = read_record(str(write(path, told("zed", 2, "refused"))))
    check()


def test_a_record_as_an_editor_saves_it(tmp_path):
    path = tmp_path / RECORD
    path.write_text(f"{told('ana', 0)}\r\n\r\n{told('ben', 0)}", "utf-8-sig")
    assert [each.user for each in read_record(str(path))] == ["ana", "ben"]
    path.write_text(told("ana", 0), "utf-16")
    with pytest.raises(InputError, match="not saved as UTF-8"):
        read_record(str(path))


@pytest.mark.parametrize("line", ["ana", told("ana", 0)[:-9], told("ana", 0, version=2)])
def test_a_damaged_record_stops_all_mail(tmp_path, server, line):
    write(tmp_path / RECORD, told("ben", 0), line)
    result, _ = send(wasteful(tmp_path, server))
    assert result.code == 2 and f"{RECORD}, line 2: " in result.err and not server.passwords


def test_without_a_record_or_a_server_nothing_is_sent(tmp_path, server):
    result, _ = send(wasteful(tmp_path, server, "notices.record = 'missing/record'"))
    assert result.code == 2 and "cannot be used: No such file" in result.err
    assert "no [mail] table" in send(site(tmp_path, [job("ana", busy=1)]))[0].err
    assert not server.passwords


def test_the_log_reader_passes_over_the_record_the_template_and_the_password(tmp_path, server):
    names = "notices = {record = 'logs/sent.log', template = 'logs/notice.txt'}"
    write(tmp_path / "logs" / "notice.txt", "Subject: Hello", "Text")
    (server.folder / "password").rename(tmp_path / "logs" / "password")
    config = wasteful(tmp_path, server, names, password_file="logs/password")
    assert send(config)[1][0] == "sent" and cli("jobs", "--config", config).err == ""
    write(tmp_path / "other" / RECORD, told("ana", 0))
    assert load(tmp_path / "other").files == []


def test_log_text_adds_no_header_and_no_recipient(tmp_path, server):
    name = "=?utf-8?q?x=0ABcc:_eve@example.org?= {{7*7}}\x1b"
    template = "Subject: {{ findings[0].worst[0].name }}", "Bcc: eve@example.org", "{{ name }}"
    (tmp_path / "notice.txt").write_text("\r\n".join(template), "utf-8-sig")
    jobs = [job("ana", busy=1, name=name), job("ben", busy=1), job("eve@example.org", busy=1)]
    config = site(tmp_path, jobs, "notices.template = 'notice.txt'", server.toml())
    people = f'ana,"Ana\nCc: eve@example.org",{ANA}', f'ben,,"{BEN}, eve@example.org"'
    write(tmp_path / "people.csv", "user,name,email", *people)
    assert send(config)[1] == ["sent", "refused", "no_address"]
    (message,) = server.messages
    assert server.recipients == [ANA] and not {"Bcc", "Cc"} & set(message)
    assert "{{7*7}}" in message["Subject"] and "\x1b" not in message["Subject"]


@pytest.mark.parametrize(
    ("template", "said"),
    [
        (
            "Subject: Hi\n{% if user == 'cai' %}{{ nmae }}{% endif %}.",
            "line 2: 'nmae' is undefined",
        ),
        ("Subject: Hi\n\n{% for %}", "line 3: Expected an expression"),
        ("Subject: Hi\n{{ user.__class__ }}", "line 2: access to attribute '__class__'"),
        ("Subject: Hi\n{% include 'people.csv' %}", "line 2: no loader"),
        ("Subject: Hi\n{% for _ in range(99999) %}text{% endfor %}", "may have 100,000 characters"),
        ("Hello", "first line such as `Subject:"),
    ],
)
def test_a_faulty_template_mails_nobody(tmp_path, server, template, said):
    write(tmp_path / "notice.txt", template)
    result, _ = send(wasteful(tmp_path, server, "notices.template = 'notice.txt'"))
    assert result.code == 2 and "notice.txt" in result.err and said in result.err, result.err
    assert not server.passwords


def test_anonymized_it_names_nobody_and_sends_nothing(tmp_path, server, monkeypatch):
    monkeypatch.setenv("CLUSTERUSE_ANONYMIZE_KEY", "0123456789abcdef" * 4)
    users = ("zebedee1", "zebedee2", "zebedee3")
    jobs = [job(user, busy=1, name="zebedee-fit") for user in users]
    settings = "anonymize = true", "notices.exempt.users = 'zebedee1'", server.toml()
    config = site(tmp_path, jobs, *settings, people=users)
    doubt = told(
        "zebedee2", 1, "sending", time="2199-01-01T00:00:00Z", message_id="<1@example.org>"
    )
    write(tmp_path / RECORD, doubt, told("zebedee3", -5))
    result = cli("notices", "--json", "--config", config)
    assert sorted(n["status"] for n in json.loads(result.out)["notices"]) == ["due", "in_doubt"]
    assert "zebedee" not in (result.out + result.err).lower() and "message to user-" in result.err
    result, _ = send(config)
    assert result.code == 2 and "cannot be used with anonymize" in result.err
    assert not server.passwords
