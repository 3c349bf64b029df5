"""POST /api/roster/reload, on a real server."""

import json
import time

import pytest

from tests.web.service.site import PASSWORD, ask, basic, server

PATH = "/usage/api/roster/reload"


@pytest.mark.slow
def test_reloading(tmp_path):
    file, signed = tmp_path / "gpu_roster.yaml", basic(PASSWORD)
    with server(tmp_path, "serve", "--base-path", "/usage", CLUSTERUSE_PASSWORD=PASSWORD) as url:

        def post(headers):
            answer = ask(url, PATH, headers, body="")
            return answer.status, json.loads(answer.text)

        assert post(signed)[0] == 404
        file.write_text("models: {a: , b: }\nhosts: {g1: }")
        assert [post(headers)[0] for headers in ({}, basic("wrong"))] == [401, 401]
        assert ask(url, PATH, signed).status == 405
        for foreign in (
            {"Origin": "http://elsewhere.example"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "cross-site"},
            {"Sec-Fetch-Site": "same-site"},
        ):
            assert post(signed | foreign)[0] == 403
        done = {"ok": True, "message": "Loaded 2 models and 1 host", "models": 2, "hosts": 1}
        for own in ({}, {"Origin": url}, {"Sec-Fetch-Site": "same-origin"}):
            assert post(signed | own) == (200, done)

        file.write_text("models: {a: , b: , c: }")
        time.sleep(5)  # with no request, the server must see this one by itself
        file.write_text("models:\n  a: 5")
        status, answer = post(signed)
        assert (status, answer["ok"], answer["models"]) == (422, False, 3)
        assert answer["error"].startswith("gpu_roster.yaml, line 2: model 'a' must be a mapping")
