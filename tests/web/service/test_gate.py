"""Each route of a real server, allowed and refused, for each way of signing in."""

import json
from urllib.parse import urlencode

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.support.logs import steady, write
from tests.web.service.site import PASSWORD, ask, basic, port_of, server

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("gate")]

# What each answers once it is reached. A real download is in tests/web/test_behind_nginx.py.
ROUTES = {
    "/": 200,
    "/favicon.png": 200,
    "/_stcore/stream": 101,
    "/_stcore/host-config": 200,
    "/_stcore/metrics": 200,
    "/media/0123.csv": 404,
    "/api/summary": 200,
    "/metrics": 200,
}
each_route = pytest.mark.parametrize("route", ROUTES)
USER = {"X-Remote-User": "thandi"}
PROXY = "127.0.0.2"


def site(tmp_path_factory, *settings):
    folder = tmp_path_factory.mktemp("site")
    write(folder / "log/clusteruse/a.log", *steady("2024-03-01 00:00", 5))
    write(folder / "clusteruse.toml", *settings)
    write(folder / "secret", PASSWORD)
    return folder


@pytest.fixture(scope="module")
def by_password(tmp_path_factory):
    settings = ['password_file = "secret"', 'user_header = "X-Remote-User"']
    folder = site(tmp_path_factory, "[sign_in]", *settings, f'trusted_proxies = ["{PROXY}"]')
    with server(folder, "serve", "--base-path", "usage/") as url:
        yield url


@pytest.fixture(scope="module")
def by_header(tmp_path_factory):
    settings = ['user_header = "X-Remote-User"', 'users = ["thandi", "zoë"]']
    folder = site(tmp_path_factory, "[sign_in]", *settings, 'trusted_proxies = ["127.0.0.2/31"]')
    # Neither uvicorn's own setting nor --no-auth may open the gate.
    with server(folder, "serve", "--no-auth", FORWARDED_ALLOW_IPS="*") as url:
        yield url


def submit(url, password, query="", headers=(), source="127.0.0.1"):
    body = urlencode({"password": password})
    return ask(url, f"/usage/sign-in{query}", headers, body=body, source=source)


def session(url):
    return {"Cookie": submit(url, PASSWORD).headers["Set-Cookie"].partition(";")[0]}


@each_route
def test_the_password_by_basic_or_by_cookie(by_password, route):
    def status(headers, source="127.0.0.1"):
        return ask(by_password, f"/usage{route}", headers, source=source).status

    refused = 403 if route.endswith("stream") else 401
    assert status(basic(PASSWORD)) == status(session(by_password)) == ROUTES[route]
    assert status({}) == refused
    assert status({"Cookie": f"clusteruse_{port_of(by_password)}=made-up"}) == refused
    assert status(basic(PASSWORD[:-1]), f"127.0.1.{list(ROUTES).index(route) + 1}") == refused
    # Where both are set, the proxy's word will do.
    assert (status(USER, PROXY), status(USER)) == (ROUTES[route], refused)


@each_route
def test_the_user_header(by_header, route):
    def status(headers, source=PROXY):
        return ask(by_header, route, headers, source=source).status

    assert status(USER) == status({"X-Remote-User": "zoë".encode()}, "127.0.0.3") == ROUTES[route]
    assert status(USER | {"X-Forwarded-For": "127.0.0.9"}) == ROUTES[route]
    assert status({}) == status({"X-Remote-User": ""}) == status(basic("")) == 403
    assert status({"X-Remote-User": "pieter"}) == 403
    assert status([*USER.items(), ("X-Remote-User", "pieter")]) == 403
    assert status(USER, "127.0.0.1") == 403
    assert status(USER | {"X-Forwarded-For": PROXY}, "127.0.0.1") == 403


def test_a_person_is_led_to_the_form_and_back_to_the_view(by_password):
    sent = ask(by_password, "/usage/?period=1w", {"Accept": "text/html"})
    assert (sent.status, sent.headers["Location"]) == (303, "/usage/sign-in?period=1w")
    assert 'type="password"' in ask(by_password, sent.headers["Location"]).text
    wrong = submit(by_password, "", source="127.0.2.1")
    assert (wrong.status, wrong.headers["Set-Cookie"]) == (403, None)
    assert "That is not the password" in wrong.text
    back = submit(by_password, PASSWORD, "?period=1w&next=//localhost")
    assert (back.status, back.headers["Location"]) == (303, "/usage/?period=1w&next=//localhost")


def test_the_cookie_is_strict_and_expires(by_password):
    def attributes(headers):
        cookie = submit(by_password, PASSWORD, headers=headers).headers["Set-Cookie"]
        return set(cookie.split("; ")[1:])

    always = {"HttpOnly", "SameSite=lax", "Path=/usage/", f"Max-Age={7 * 86_400}"}
    assert attributes({}) == always
    assert attributes({"X-Forwarded-Proto": "https"}) == always | {"Secure"}


def test_only_a_kiosk_that_asks_stays_signed_in_for_a_year(by_password):
    def days(query, **more):
        body = urlencode({"password": PASSWORD} | more)
        cookie = ask(by_password, f"/usage/sign-in{query}", body=body).headers["Set-Cookie"]
        return int(cookie.partition("Max-Age=")[2].partition(";")[0]) / 86_400

    kiosk = "?page=now&kiosk=1"
    assert (days(kiosk, stay="on"), days(kiosk), days("?page=now", stay="on")) == (365, 7, 7)
    assert 'name="stay"' not in ask(by_password, "/usage/sign-in?page=now").text


def test_signing_out_ends_the_session_and_its_websocket(by_password):
    cookie = session(by_password)
    assert "Sign out" in ask(by_password, "/usage/sign-in", cookie).text
    address = f"{by_password.replace('http', 'ws')}/usage/_stcore/stream"
    with connect(address, additional_headers=cookie, proxy=None) as stream:
        assert ask(by_password, "/usage/sign-out", cookie, body="").status == 303
        stream.send(b"")
        with pytest.raises(ConnectionClosed) as closed:
            stream.recv(10)
    assert closed.value.rcvd.code == 1008
    assert ask(by_password, "/usage/metrics", cookie).status == 401


def test_programs_are_asked_for_basic_and_pages_are_not(by_password):
    api, asset = (ask(by_password, f"/usage/{path}") for path in ("api/summary", "favicon.png"))
    assert api.headers["WWW-Authenticate"].startswith("Basic ")
    assert json.loads(api.text) == {"error": "Sign in first."}
    assert not asset.headers["WWW-Authenticate"].startswith("Basic")


def test_after_five_wrong_guesses_even_the_right_one_must_wait(by_password):
    def status(password, forwarded, source):
        headers = basic(password) | {"X-Forwarded-For": forwarded}
        return ask(by_password, "/usage/metrics", headers, source=source).status

    # Only a proxy may say whom it speaks for, and only its last word counts.
    assert [status("no", f"127.0.4.{n}", "127.0.3.1") for n in range(6)] == [401] * 5 + [429]
    assert status(PASSWORD, "127.0.4.9, 127.0.3.1", PROXY) == 429
    assert status(PASSWORD, "127.0.3.1, 127.0.4.9", PROXY) == 200
    slowed = submit(by_password, PASSWORD, source="127.0.3.1")
    assert (slowed.status, slowed.headers["Set-Cookie"]) == (429, None)
    assert 0 < int(slowed.headers["Retry-After"]) <= 10


def test_malformed_requests_are_refused_in_good_order(by_password):
    for value in ("Basic !", "Basic A", "Basic", "Bearer x", b"Basic \xff"):
        got = ask(by_password, "/usage/metrics", {"Authorization": value}, source="127.0.5.1")
        assert got.status == 401
    assert ask(by_password, "/usage/", {"Cookie": b'\xff=";;='}).status == 401
    assert ask(by_password, "/usage/sign-in", body="%ff=&&", source="127.0.5.2").status == 403
    assert submit(by_password, "x" * 5000).status == 413
    for path in ("/_stcore/health/../../metrics", "/sign-in/../metrics", "//metrics", "/sign-in/"):
        assert ask(by_password, f"/usage{path}").status == 401


def test_only_the_health_check_lies_outside_the_base_path(by_password):
    for path in ("/", "/metrics", "/api/summary", "/usage2/"):
        got = ask(by_password, path, basic(PASSWORD))
        assert (got.status, got.text) == (404, "Not found. clusteruse is under /usage/\n")
    assert ask(by_password, "/_stcore/stream", basic(PASSWORD)).status == 403
    assert ask(by_password, "/usage?period=1w").headers["Location"] == "/usage/?period=1w"
    assert ask(by_password, "/_stcore/health").text == "ok"
    assert ask(by_password, "/usage/_stcore/health").text == "ok"
