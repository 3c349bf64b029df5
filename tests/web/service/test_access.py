"""What is settled before the server listens, and the gate's parts that go by the clock."""

import pytest

from clusteruse.errors import InputError
from clusteruse.settings import Settings, SignIn
from clusteruse.web.service.access import access_for, refuse_without_gate
from clusteruse.web.service.rate_limit import RateLimit
from clusteruse.web.service.sessions import Sessions
from tests.support.logs import cli, write

both_commands = pytest.mark.parametrize("command", ["serve", "demo"])


@pytest.fixture(autouse=True)
def started(monkeypatch, tmp_path):
    """The access that each server would have had. Nothing here listens."""
    servers = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("clusteruse.web.server.serve", lambda _, a, *r, **k: servers.append(a))
    return servers


@both_commands
@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "127.example.invalid"])
def test_beyond_loopback_needs_sign_in_or_no_auth(command, host, started, monkeypatch):
    code, out, err = cli(command, "--host", host)
    assert (code, out, err.count("\n"), started) == (2, "", 1, [])
    assert all(way in err for way in ("CLUSTERUSE_PASSWORD", "user_header", "--no-auth"))
    assert "anyone who can reach" in cli(command, "--host", host, "--no-auth").err
    monkeypatch.setenv("CLUSTERUSE_PASSWORD", "sesame")
    assert cli(command, "--host", host) == (0, "", "")
    assert [access.needs_sign_in for access in started] == [False, True]


@pytest.mark.parametrize("host", ["127.0.0.1", "127.8.0.1", "::1", "localhost"])
def test_loopback_needs_neither(host):
    assert cli("serve", "--host", host) == (0, "", "")


@both_commands
def test_the_password_file_lies_beside_the_settings(command, started, tmp_path, monkeypatch):
    config = write(tmp_path / "etc/site.toml", "[sign_in]", 'password_file = "secret"')
    (tmp_path / "etc/secret").write_bytes(b"\xef\xbb\xbffrom the file\r\n")
    cli(command, "--config", config)
    monkeypatch.setenv("CLUSTERUSE_PASSWORD", "from the environment")
    cli(command, "--config", config)
    assert [access.is_password(b"from the file") for access in started] == [True, False]
    assert started[1].is_password(b"from the environment")


@pytest.mark.parametrize(
    ("setting", "content", "said"),
    [
        ('password_file = "secret"', b" \n", "secret: the password is empty"),
        ('password_file = "secret"', b"one\ntwo\n", "one line"),
        ('password_file = "secret"', b"\xff\xfe", "UTF-8"),
        ('password_file = "secret"', b"x" * 1025, "1,024 bytes"),
        ('password_file = "absent"', b"", "absent: No such file"),
        ('password_file = "."', b"", "Is a directory"),
        ('users = ["thandi"]', b"", "users needs user_header"),
        ('user_header = "X-User: me"', b"", "no header's name"),
        ('trusted_proxies = ["proxy"]', b"", "'proxy' is no address"),
        ('trusted_proxies = ["192.0.2.7/2"]', b"", "is no address or network"),
    ],
    ids=range(10),
)
def test_unusable_sign_in_stops_the_server(setting, content, said, started, tmp_path):
    write(tmp_path / "clusteruse.toml", "[sign_in]", setting)
    (tmp_path / "secret").write_bytes(content)
    code, _, err = cli("serve")
    assert (code, started, err.count("\n")) == (2, [], 1)
    assert said in err


def test_an_empty_password_variable_is_not_taken_for_none(monkeypatch):
    monkeypatch.setenv("CLUSTERUSE_PASSWORD", "")
    assert cli("demo") == (2, "", "clusteruse: CLUSTERUSE_PASSWORD: the password is empty\n")


@pytest.mark.parametrize("path", ["/a b", "/a/../b", "/a//b", "/{x}", "/a?b", "/a;b"])
def test_a_base_path_is_plain(path):
    code, _, err = cli("serve", "--base-path", path)
    assert (code, "no plain path" in err) == (2, True)


def test_loopback_is_the_default_proxy_however_it_is_spelled():
    access = access_for(SignIn(user_header="X-User"), "::", no_auth=False)
    hosts = ["127.0.0.1", "::1", "::ffff:127.0.0.1", "192.0.2.1", "::ffff:192.0.2.1", ""]
    assert [access.is_proxy(host) for host in hosts] == [True] * 3 + [False] * 3


@pytest.mark.parametrize(
    ("address", "arguments", "sign_in", "password", "said"),
    [
        ("127.0.0.1", [], SignIn(), None, None),
        ("0.0.0.0", ["--no-auth"], SignIn(), None, None),
        ("0.0.0.0", [], SignIn(), None, "beyond loopback"),
        (None, [], SignIn(), None, "beyond loopback"),
        ("127.0.0.1", ["--no-auth"], SignIn(user_header="X-User"), None, "Sign-in is set up"),
        ("127.0.0.1", [], SignIn(password_file="secret"), None, "Sign-in is set up"),
        ("127.0.0.1", [], SignIn(), "sesame", "Sign-in is set up"),
    ],
)
def test_streamlit_run_has_no_gate(address, arguments, sign_in, password, said, monkeypatch):
    monkeypatch.setattr("streamlit.get_option", {"server.address": address}.get)
    monkeypatch.setattr("sys.argv", ["dash.py", *arguments])
    if password:
        monkeypatch.setenv("CLUSTERUSE_PASSWORD", password)
    if said is None:
        refuse_without_gate(Settings(sign_in=sign_in))
    else:
        with pytest.raises(InputError, match=said):
            refuse_without_gate(Settings(sign_in=sign_in))


def test_a_session_lasts_seven_days():
    now = 0
    sessions = Sessions(lambda: now)
    first = sessions.begin()
    now = 7 * 86_400 - 1
    second = sessions.begin()
    assert sessions.is_valid(first)
    now += 1
    assert [sessions.is_valid(token) for token in (first, second, "")] == [False, True, False]


def test_only_a_wall_screen_outlasts_a_restart(tmp_path):
    now, file = 0, tmp_path / "cache" / "screens.json"

    def started(password=b"first"):
        return Sessions(lambda: now, password=password, file=file)

    sessions = started()
    tokens = [sessions.begin(), sessions.begin(screen=True), sessions.begin(screen=True)]
    sessions.end(tokens[2])
    assert [started().is_valid(token) for token in tokens] == [False, True, False]
    assert not started(b"second").is_valid(tokens[1])
    assert tokens[1] not in file.read_text()
    assert file.stat().st_mode & 0o777 == 0o600
    now = 365 * 86_400 - 1
    assert started().is_valid(tokens[1])
    now += 1
    assert not started().is_valid(tokens[1])


@pytest.mark.parametrize("content", [b"", b"[1]", b'{"a": "b"}', b'{"\xff": 1}'])
def test_a_damaged_file_of_screens_is_named_and_replaced(tmp_path, capsys, content):
    (file := tmp_path / "screens.json").write_bytes(content)
    token = Sessions(file=file).begin(screen=True)
    assert f"{file}: " in capsys.readouterr().err
    assert Sessions(file=file).is_valid(token)


def test_a_screen_signs_in_although_its_session_cannot_be_stored(tmp_path, capsys):
    (tmp_path / "cache").touch()
    sessions = Sessions(file=tmp_path / "cache" / "screens.json")
    assert sessions.is_valid(sessions.begin(screen=True))
    assert "a restart will undo" in capsys.readouterr().err


def test_five_guesses_are_free_and_then_one_in_ten_seconds():
    now, heard = 0, []
    rate_limit = RateLimit(lambda: now)
    for now in range(31):
        while not rate_limit.wait("2001:db8::1"):
            rate_limit.record(f"2001:db8::{len(heard) + 2}", right=False)  # all of one /64
            rate_limit.record("2001:db8::1", right=True)
            heard.append(now)
    assert heard == [0, 0, 0, 0, 0, 10, 20, 30]
    assert (rate_limit.wait("2001:db8::1"), rate_limit.wait("2001:db8:1::1")) == (10, 0)


def test_many_addresses_share_an_allowance_that_spares_a_known_one():
    rate_limit = RateLimit(lambda: 0)
    rate_limit.record("192.0.2.200", right=True)
    for n in range(20 + 5):
        assert not rate_limit.wait(f"192.0.2.{n}")
        rate_limit.record(f"192.0.2.{n}", right=False)
    assert (rate_limit.wait("192.0.2.100"), rate_limit.wait("192.0.2.200")) == (10, 0)
