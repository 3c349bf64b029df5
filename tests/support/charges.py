"""Five runs around the end of January, with charges that can be worked out by eye."""

import json

from tests.support.logs import cli, write

HEADER = "JobID|User|Account|Partition|QOS|State|Start|End|AllocTRES"
ROWS = (
    # 4 cores for 2 h at 1 in January, and for 3 h at 2 in February: 8 and 24.
    "1|ana|bio|cpu|normal|COMPLETED|2024-01-31T22:00:00|2024-02-01T03:00:00|cpu=4,node=1",
    # 2 GPUs at 10 and 8 cores at 0.5 for 1 h, times 1.5: 36.
    "2|ben|bio|gpu|high|COMPLETED|2024-02-01T02:00:00|2024-02-01T03:00:00|cpu=8,gres/gpu=2,node=1",
    # 1 core for 2 h at 2, and from 3 February for 1 h at 3: 7.
    "3|ana|geo|cpu|normal|FAILED|2024-02-02T22:00:00|2024-02-03T01:00:00|cpu=1,node=1",
    # No rate is for this queue.
    "4|cy|geo|viz|normal|COMPLETED|2024-02-03T02:00:00|2024-02-03T03:00:00|cpu=16,node=1",
    "5|cy|geo|cpu|normal|CANCELLED|None|2024-02-03T03:00:00|",
)
RATES = """\
[charging]
unit = "EUR"
qos_factors = {high = 1.5}

[[rates]]
queue = "gpu"
gpu_hour = 10
core_hour = 0.5

[[rates]]
queue = ["cpu"]
to = 2024-01-31
core_hour = 1

[[rates]]
queue = ["cpu"]
from = 2024-02-03
core_hour = 3

[[rates]]
queue = ["cpu"]
core_hour = 2
"""


def centre(folder, *rows, settings=RATES, top=""):
    """Returns its settings file. `rows` take the place of the usual runs."""
    write(folder / "logs" / "jobs.sacct", HEADER, *(rows or ROWS))
    return write(folder / "c.toml", 'logs = "logs"', top, settings)


def grant(account, amount, start="2024-01-01", end="2024-12-31"):
    return f'[[allocations]]\naccount = "{account}"\n{amount}\nfrom = {start}\nto = {end}\n'


def charges(config, *arguments):
    result = cli("charges", "--json", "--config", config, *arguments)
    assert result.code == 0, result.err
    return json.loads(result.out)
