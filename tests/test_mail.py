"""Mail, against a real SMTP server on loopback."""

import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusteruse.errors import InputError
from clusteruse.mail import Attachment, InDoubt, Mailer, MailError, Refused
from clusteruse.settings import load_settings
from tests.support.logs import write
from tests.support.smtp import PASSWORD, smtp_server

ANA = "ana@example.org"
HEADERS = {"From", "To", "Subject", "Date", "Message-ID", "Auto-Submitted", "MIME-Version"}
HEADERS |= {"Content-Type", "Content-Transfer-Encoding"}


@pytest.fixture
def server(tmp_path):
    with smtp_server(tmp_path / "smtp") as running:
        yield running


def send(settings, before_data=lambda: None):
    mailer = Mailer(settings)
    mailer.send(mailer.compose(ANA, "Hello", "Text"), before_data)


def test_a_message_arrives_with_its_attachment(server):
    mailer = Mailer(server.settings())
    page = Attachment("report.html", "text/html", "<p>Søren</p>".encode())
    mailer.send(mailer.compose(ANA, "Für März", "Grüße\n.\n.end", [page]))
    (message,) = server.messages
    (attached,) = message.iter_attachments()
    assert (server.envelopes[0].mail_from, server.recipients) == ("hpc@example.org", [ANA])
    assert (message["From"], message["Subject"]) == ("HPC support <hpc@example.org>", "Für März")
    assert message.get_body(["plain"]).get_content().splitlines() == ["Grüße", ".", ".end"]
    assert (attached.get_filename(), attached.get_content()) == ("report.html", "<p>Søren</p>")
    assert server.passwords == [PASSWORD.encode()]


def test_no_text_adds_a_header(server):
    mailer = Mailer(server.settings())
    pieces = ["\r\n", "\n", "\r", "\u2028", "\0", "Bcc: x@example.org", "=?utf-8?q?a=0ABcc:_x?="]

    @given(st.lists(st.sampled_from([*pieces, "é", "=", "?", "x" * 80, " "])).map("".join))
    def check(text):
        head = mailer.compose(ANA, text, text).as_bytes().partition(b"\r\n\r\n")[0].decode()
        names = [line.partition(":")[0] for line in head.splitlines() if line[0] != " "]
        assert sorted(names) == sorted(HEADERS)

    check()


@pytest.mark.parametrize(
    "to",
    [f"{ANA}\nBcc: x@example.org", f"{ANA},x@example.org", f"{ANA}\n", "ana", f"A <{ANA}>", ""],
)
def test_a_recipient_is_one_plain_address(server, to):
    with pytest.raises(Refused, match="is not one plain mail address"):
        Mailer(server.settings()).compose(to, "Hello", "Text")


@pytest.mark.parametrize(
    ("command", "answer", "kind", "said"),
    [
        ("RCPT", "550 No such user", Refused, "refused the address: 550 No such user"),
        ("RCPT", "hang", MailError, "no answer in time"),
        ("DATA", "452 Disk full", Refused, "refused the message: 452 Disk full"),
        ("DATA", "hang", InDoubt, "did not confirm it: no answer in time"),
        ("DATA", "drop", InDoubt, "did not confirm it"),
    ],
)
def test_a_failure_says_whether_the_message_may_have_gone(server, command, answer, kind, said):
    server.answers[command, ANA], marks = answer, []
    with pytest.raises(MailError, match=said) as raised:
        send(
            server.settings(timeout_seconds=1 if answer == "hang" else 30), lambda: marks.append(1)
        )
    assert raised.type is kind
    assert (len(marks), len(server.envelopes)) == (command == "DATA", kind is InDoubt)


def test_a_wrong_password_is_named_and_not_quoted(server):
    write(server.folder / "password", "wrong horse")
    with pytest.raises(MailError, match="the user or password was refused: 535") as raised:
        send(server.settings())
    assert "horse" not in str(raised.value) and not server.envelopes


@pytest.mark.parametrize(
    ("kind", "changes", "said"),
    [
        ({"starttls": False}, {}, "STARTTLS extension not supported"),
        ({"name": "other.test"}, {}, "certificate is not trusted"),
        ({}, {"ca_file": None}, "certificate is not trusted"),
    ],
)
def test_the_password_goes_only_to_a_trusted_server(tmp_path, kind, changes, said):
    with smtp_server(tmp_path, **kind) as server, pytest.raises(MailError, match=said):
        send(server.settings(**changes))
    assert server.passwords == server.envelopes == []


def test_a_server_that_is_down_or_never_greets(server):
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        settings = server.settings(port=own.getsockname()[1], timeout_seconds=0.2)
        with pytest.raises(MailError, match="Connection refused"):
            send(settings)
        own.listen()
        with pytest.raises(MailError, match="no answer in time"):
            send(settings)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_password_as_windows_saves_it_beside_the_settings(server, encoding):
    (server.folder / "password").write_text(f"{PASSWORD}\r\n", encoding)
    table = server.toml(password_file="password", ca_file="ca.pem")
    send(load_settings(config=write(server.folder / "site.toml", table)).mail)
    assert server.recipients == [ANA]


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ("", r"the settings have no \[mail\] table"),
        ("[mail]\nsender = 'a@b'", "line 1: mail: .*missing required field `host`"),
        ("[mail]\nhost = 'h'\nsender = 'a@b'\npassword = 'x'", "unknown field `password`"),
        ("[mail]\nhost = 'h'\nsender = 'hpc'", "'hpc' is no address"),
        ("[mail]\nhost = 'h'\nsender = 'a@b'\nuser = 'u'", "both user and password_file"),
        ("[mail]\nhost = 'h'\nsender = 'a@b'\nuser = 'u'\npassword_file = 'p'", "p: No such file"),
        ("[mail]\nhost = 'h'\nsender = 'a@b'\nca_file = 'site.toml'", "holds no PEM certificate"),
    ],
)
def test_settings_that_cannot_be_used(tmp_path, table, said):
    with pytest.raises(InputError, match=said):
        Mailer(load_settings(config=write(tmp_path / "site.toml", table)).mail)
