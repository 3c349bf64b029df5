"""Behind a real nginx, a user and a PI walk the whole site and meet nobody else's names."""

import itertools
import json
import threading
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from clusteruse.fields import GROUPINGS
from clusteruse.web.pages import PAGES
from clusteruse.web.service.api import ANSWERS
from clusteruse.web.state import PICKS
from tests.support.accounting import sacct
from tests.support.browser import Dashboard
from tests.support.logs import write
from tests.support.needs import ROOT
from tests.support.nginx import running_nginx
from tests.support.planted import GRANT, SECRET, plant
from tests.support.wire import Client
from tests.web.service.site import PASSWORD, ask, basic, server

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("who sees what")]

MEMBER = "yolanda"  # uma's colleague, whom their PI may see and uma may not
HEADER = "JobID|User|Group|Account|Partition|State|Submit|Start|End|Timelimit|NCPUS|TotalCPU|"
HEADER += "NodeList|JobName|Reservation|WCKey"
SETTINGS = """
logs = "zebedee-logs"
timezone = "UTC"
roster = "zebedee-roster.yaml"
[sign_in]
user_header = "X-Remote-User"
staff = ["admin"]
[organization]
people = "zebedee-people.csv"
accounts = "zebedee-accounts.csv"
levels = ["college", "department"]
[[allocations]]
account = "ours"
core_hours = 100
from = 2024-03-01
to = 2024-12-31
[[rates]]
queue = "cpu"
core_hour = 2
"""
OWN_DIMENSIONS = ("college", "department", "pi", "funder", "room")


def planted_site(folder):
    """uma has used 3 core-hours of the account `ours`, and a colleague 5. pia is its PI."""
    logs = plant(folder / "zebedee-logs")
    ran = "cpu|COMPLETED|@07:00|@08:00|@09:00|04:00:00"
    sacct(
        logs / "zebedee-more.txt",
        HEADER,
        f"11|uma|umas|ours|{ran}|3|00:30:00|n1|my-fit||",
        f"12|{MEMBER}|{MEMBER}s|ours|{ran}|5|00:30:00|n1|{MEMBER}-fit|{MEMBER}|{MEMBER}",
        f"13|{MEMBER}|zebedeegrp|zebedeelab|{ran}|1|00:30:00|n2|zebedee-fit|zebedee|zebedee",
        "zebedee14|zebedee1|zebedeegrp|zebedeelab|cpu|PENDING|@07:00|||04:00:00|1|||zebedee-wait||",
    )
    write(logs / "keys.log", "2024-03-01 12:10, cpu_used=4, cpu_total=40, jobs_of_zebedee=1")
    reading = "2024-03-01 11:00, server=g1, gpu=0, name=A100, users=zebedee1, util_pct=0"
    write(logs / "gpus.log", reading, reading.replace("11:00", "11:05"))
    tree = {"slurm": "account", "cluster": "c", "account": "zebedeeorg", "description": "Zebedee"}
    write(logs / "slurm-accounts.jsonl", json.dumps(tree))
    for kind in ("pilots", "ranks"):
        (logs / f"zebedee-{kind}").symlink_to(ROOT / "log" / "sample" / kind)
    write(folder / "zebedee-roster.yaml", "hosts:", "  zebedee-host: {}", "models: {}")
    write(
        folder / "zebedee-people.csv",
        "user,name,email,room",
        "uma,Uma Test,uma@example.org,zebedee-room",
        f"{MEMBER},{MEMBER} Test,zebedee@example.org,zebedee-room",
        "zebedee1,Zebedee Test,zebedee@example.org,zebedee-room",
    )
    write(
        folder / "zebedee-accounts.csv",
        "account,name,parent,pi,funder",
        "zebedeecollege,Zebedee College,,zebedee9,Zebedee Trust",
        "ours,Our lab,zebedeecollege,pia,",
        "zebedeelab,Zebedee Lab,zebedeecollege,zebedee1,",
    )
    return write(folder / "clusteruse.toml", SETTINGS, GRANT)


@pytest.fixture(scope="module")
def addresses(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    planted_site(folder)
    with (
        server(folder, "serve", "--base-path", "/usage", CLUSTERUSE_PASSWORD=PASSWORD) as url,
        running_nginx(folder, url := url.removesuffix("/usage"), ["uma", "pia", "admin"]) as proxy,
    ):
        yield url, f"{proxy}/usage"


def walk(client):
    """Each declared page, each value of each choice that it offers, and each route."""

    def visit(*, again=(), **view):
        """Each of a page's downloads is taken once, but for those to take `again`."""
        return client.visit(urlencode({"period": "all"} | view), view["page"], again)

    offered = set()
    for page in PAGES:
        if f"graph_{page}_page" not in (sent := visit(page=page)):
            continue
        offered.add(page)
        own = {name: list(PICKS[name])[1:] for name in PICKS if f"graph_{name}_0" in sent}
        for values in itertools.zip_longest(*own.values()):
            visit(page=page, **{n: value for n, value in zip(own, values, strict=True) if value})
        if "graph_search" in sent or "graph_find" in sent:
            visit(page=page, search="1", find="g1", again=["Download jobs"])
    for text in ("zebed", "n1"):
        visit(page="jobs", search=text)
    named = [*(key for key, each in GROUPINGS.items() if each.personal), "department", "college"]
    for keys in (named[place : place + 3] for place in range(0, len(named), 3)):
        filters = "".join(f"&where={key}!=zebed" for key in keys)
        client.visit(f"period=all&page=explore&by={','.join(keys)}{filters}", keys[0])
    for job in ("11", "12", "13"):
        visit(page="job", job=job)
    visit(page="nodes", node="n[1-2]")
    visit(page="jobs", by="account", again=["Download every figure"], **{"as": "admin"})
    assert offered >= {"mine", "usage", "now", "capacity", "nodes", "jobs", "explore", "gpus"}
    for key in dict.fromkeys([*named, *OWN_DIMENSIONS]):
        client.get(f"api/query?by={key}&where={key}!=zebed")
    for path in ("metrics", "api/nothing", "api/query?by=colege", *(f"api/{n}" for n in ANSWERS)):
        client.get(path)
    client.get("api/roster/reload", b"")


def warm(staff, stop):
    """Staff ask for the same sums, before a viewer does and while they do."""
    for page in itertools.cycle(("jobs", "nodes", "explore", "charges", "gpus", "capacity")):
        if stop.wait(2):
            return
        staff.visit(f"period=all&page={page}")


def names_in(client, *markers):
    """The first place of each, with the text around it."""
    received = client.received.lower()
    places = (received.find(marker.encode()) for marker in markers)
    return [received[max(place - 60, 0) : place + 30] for place in places if place >= 0]


@pytest.mark.parametrize(("login", "markers"), [("uma", [SECRET, MEMBER]), ("pia", [SECRET])])
def test_no_marker_appears_while_staff_warm_the_caches(addresses, login, markers):
    forged = {"X-Remote-User": "admin", "X-Clusteruse-Viewer": "staff"}
    client, staff = Client(addresses[1], login, **forged), Client(addresses[1], "admin")
    warming = threading.Thread(target=warm, args=(staff, stop := threading.Event()))
    staff.visit("page=jobs&period=all")
    warming.start()
    try:
        walk(client)
    finally:
        stop.set()
        warming.join()
    assert names_in(client, *markers) == []
    # The same walk does find them where they are shown.
    assert names_in(staff, SECRET) and names_in(staff, MEMBER) and names_in(client, "my-fit")
    assert {"Report", "Download jobs", "Download Excel", "Download Parquet"} <= {*client.downloaded}
    assert ({"Statement", "Its runs", "Workbook"} <= {*client.downloaded}) == (login == "pia")


def test_totals_are_everybodys_and_jobs_their_own(addresses):
    def asked(login, path):
        return json.loads(Client(addresses[1], login).get(f"api/{path}")[1])

    figures = "query?metric=core_hours,jobs,users,accounts,wait_mean_s"
    assert asked("uma", figures)["total"] == asked("pia", figures)["total"]
    assert asked("uma", figures)["total"] == asked("admin", figures)["total"]
    assert asked("admin", figures)["total"]["users"] == 4
    ids = {login: {job["id"] for job in asked(login, "jobs")["data"]} for login in ("uma", "pia")}
    assert ids == {"uma": {"11"}, "pia": {"11", "12"}}


def test_the_password_counts_as_staff_and_only_staff_view_as_another(addresses):
    url, proxy = addresses
    assert SECRET in ask(url, "/usage/api/jobs", basic(PASSWORD)).text
    assert SECRET not in ask(url, "/usage/api/jobs", {"X-Remote-User": "stranger"}).text
    as_uma = Client(proxy, "admin").visit("as=uma&period=all")
    assert "My usage" in as_uma and "my-fit" in as_uma and MEMBER not in as_uma
    assert MEMBER not in Client(proxy, "uma").visit("as=pia&period=all&whose=accounts")
    assert Client(proxy, "uma").get("api/roster/reload", b"")[0] == 403


@pytest.mark.browser
def test_a_pi_opens_on_their_own_page(addresses, browser):
    credentials = {"username": "pia", "password": "pia"}
    with browser.new_context(ignore_https_errors=True, http_credentials=credentials) as context:
        dashboard = Dashboard(page := context.new_page())
        page.goto(f"{addresses[1]}/?period=all")
        expect(page.get_by_role("heading", name="My usage")).to_be_visible()
        expect(dashboard.text("You have no jobs in these logs.")).to_be_visible()
        page.get_by_role("radio", name="My accounts").click()
        expect(dashboard.cell(f"{MEMBER} Test ({MEMBER})").first).to_be_visible()
        expect(dashboard.figure("Core-hours")).to_have_text("8")
        expect(dashboard.figure(r"Charge \(SU\)")).to_have_text("16")
