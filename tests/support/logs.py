"""Writing small logs, and running the product on them."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from datetime import datetime, timedelta
from typing import NamedTuple

from clusteruse.cli import run
from clusteruse.settings import Settings
from clusteruse.site import Site


def write(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def steady(start, count, minutes=5, pairs="cpu_used=50, cpu_total=100"):
    first = datetime.fromisoformat(start)
    return [
        f"{first + timedelta(minutes=minutes * n):%Y-%m-%d %H:%M}, {pairs}" for n in range(count)
    ]


def load(*paths, **settings):
    return Site(Settings(logs=paths, **settings)).refresh()


def series(*paths, **settings):
    dataset = load(*paths, **settings)
    return dataset.timeline(dataset.choose())


def problems(dataset):
    return dataset.snapshots.problems.select("line", "kind", "reason").rows()


class Result(NamedTuple):
    code: int
    out: str
    err: str


def cli(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        code = run([str(argument) for argument in arguments])
    out.flush()
    return Result(code, out.buffer.getvalue().decode(), err.getvalue())


def summary(*arguments):
    result = cli("summary", "--json", *arguments)
    assert result.code == 0, result.err
    return json.loads(result.out)


def query(*arguments):
    result = cli("query", "--json", *arguments)
    assert result.code == 0, result.err
    return json.loads(result.out)


def jobs(*arguments):
    result = cli("jobs", "--json", *arguments)
    assert result.code == 0, result.err
    return json.loads(result.out)
