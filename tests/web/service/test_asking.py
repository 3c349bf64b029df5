"""/api/query and /api/jobs."""

import json

import pytest

from tests.support.explore import four_jobs
from tests.support.logs import jobs, query
from tests.web.service.site import PASSWORD, ask, basic, server

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("asking")]


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return four_jobs(tmp_path_factory.mktemp("asked") / "jobs.sacct")


@pytest.fixture(scope="module")
def url(log):
    with server(log.parent, "serve", log, CLUSTERUSE_PASSWORD=PASSWORD) as running:
        yield running


def get(url, path):
    answer = ask(url, path, basic(PASSWORD))
    return answer.status, json.loads(answer.text)


@pytest.mark.parametrize("route", ["query", "jobs"])
def test_they_are_behind_the_gate(url, route):
    assert ask(url, f"/api/{route}").status == 401


def test_a_question_gives_the_commands_json(url, log):
    path = (
        "/api/query?metric=core_hours,users&by=qos&by=month&where=account=bio&where=user!=cy&top=1"
    )
    status, answer = get(url, path)
    assert status == 200
    assert [row["core_hours"] for row in answer["data"]] == [16, 16]
    filters = ("--where", "account=bio", "--where", "user!=cy")
    assert answer == query(
        log, "--metric", "core_hours,users", "--by", "qos,month", *filters, "--top", 1
    )
    assert get(url, "/api/query?metric=&by=&where=&period=")[1] == query(log)


def test_the_pages_of_jobs_hold_each_once(url, log):
    pages, following = [], "?limit=2&period=1w"
    while following:
        pages.append(get(url, f"/api/jobs{following}")[1])
        following = pages[-1]["next"]
    assert [(page["total"], len(page["data"])) for page in pages] == [(3, 2), (3, 1)]
    assert pages[0]["next"] == "?limit=2&from=2024-01-25T04%3A00&to=2024-02-01T04%3A00&offset=2"
    assert [job for page in pages for job in page["data"]] == jobs(log, "--list")
    assert [job["id"] for job in get(url, "/api/jobs?where=qos=high")[1]["data"]] == ["2"]
    assert get(url, "/api/jobs?offset=50")[1]["data"] == []


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("query?by=usr", "Did you mean 'user'?"),
        ("query?metrics=jobs", "unknown parameter 'metrics'. Did you mean 'metric'?"),
        ("query?top=3", "`top` must be 1 or more, and needs `by`"),
        ("query?month=2024-01&period=1y", "`month` cannot be combined with `period`"),
        ("query?cluster=/etc", "no cluster '/etc'"),
        ("jobs?limit=10001", "no whole number from 1 to 10,000"),
        ("jobs?offset=-1", "no whole number"),
        ("jobs?by=user", "unknown parameter 'by'"),
    ],
)
def test_a_slip_is_refused(url, path, message):
    status, answer = get(url, f"/api/{path}")
    assert status == 400
    assert message in answer["error"]
