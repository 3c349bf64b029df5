"""The record behind a run."""

import json

import pytest

from logparse.files import unpack
from tests.logparse.jobs.test_sacct_json import export, job
from tests.support.accounting import sacct
from tests.support.logs import load, write


def sources(path):
    dataset = load(path)
    runs = dataset.jobs.runs.select("id", "file", "line").collect().rows()
    return {id: dataset.source_line(dataset.jobs.files[file], n, id) for id, file, n in runs}


@pytest.fixture(autouse=True, params=[600, 1 << 20])
def block_bytes(request, monkeypatch):
    monkeypatch.setattr(unpack.Stream.read, "__defaults__", (request.param,))


@pytest.mark.parametrize("indent", [2, None])
def test_json_gives_the_whole_job(tmp_path, indent):
    jobs = {str(n): job(n, name=f"søren {{{n}", steps=[]) for n in range(1, 9)}
    text = export(*jobs.values(), indent=indent)
    found = sources(write(tmp_path / "a", text.replace("\n    },\n    {", "\n    }, {")))
    assert {id: json.loads(text) for id, text in found.items()} == jobs
    assert '\n  "name": "søren {3",\n' in found["3"]


def test_a_row_comes_with_the_later_lines_of_its_name(tmp_path):
    times = "2024-03-01T10:00:00|2024-03-01T11:00:00"
    names = {str(n): "a\nb\nc" if n % 3 else "plain" for n in range(1, 40)}
    rows = {id: f"{id}|{name}|{times}|4" for id, name in names.items()}
    assert sources(write(tmp_path / "a", "JobID|JobName|Start|End|NCPUS", *rows.values())) == rows


def test_a_row_comes_without_its_steps(tmp_path):
    path = sacct(
        tmp_path / "a", "JobID|Start|End|NCPUS", "1|@10:00|@11:00|4", "1.0|@10:00|@11:00|4"
    )
    assert sources(path) == {"1": "1|2024-03-01T10:00:00|2024-03-01T11:00:00|4"}
