"""Small profiles whose times are round numbers, and running recipes on them."""

import json

from benchmarks.make_ranks import pytorch_database, write_database
from clusteruse.recipes import find_jobs, run_recipe
from tests.support.logs import cli

EPOCH_NS = 1_750_000_000_000_000_001  # no float holds it


def in_nanoseconds(events):
    return [
        (kind, name, EPOCH_NS + 1000 * start, EPOCH_NS + 1000 * end, *group)
        for kind, name, start, end, *group in events
    ]


def ascend(folder, rank, *events, **metadata):
    """Events as `write_database` takes them, but in microseconds."""
    events = events or [("compute", "Add", 0, 10)]
    return write_database(pytorch_database(folder, rank), in_nanoseconds(events), metadata)


def event(category, name, start, duration, **arguments):
    return {
        "ph": "X",
        "cat": category,
        "name": name,
        "ts": start,
        "dur": duration,
        "args": arguments,
    }


def trace(path, rank, *events, **info):
    events = events or [event("kernel", "add", 0, 10)]
    path.parent.mkdir(parents=True, exist_ok=True)
    info = info if rank is None else {"rank": rank, **info}
    path.write_text(json.dumps({"distributedInfo": info, "traceEvents": events}))
    return path


def result(recipe, path, **choices):
    (job,) = find_jobs([path])
    return run_recipe(recipe, job, **choices)


def rows(recipe, path, table, *columns, **choices):
    return result(recipe, path, **choices).tables[table].select(columns).rows()


def tables(*arguments):
    done = cli("ranks", *arguments, "--json")
    assert done.code == 0, done.err
    return json.loads(done.out)


def declare(folder, module, source, **recipes):
    """A package's files as an installer leaves them. Put `folder` on the path to use it."""
    record = folder / f"{module}-1.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1\n")
    points = "".join(f"{name} = {target}\n" for name, target in recipes.items())
    (record / "entry_points.txt").write_text(f"[clusteruse.recipes]\n{points}")
    (folder / f"{module}.py").write_text(source)
    return folder
