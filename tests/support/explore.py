"""Four jobs around the end of January, with figures that can be worked out by eye."""

from tests.support.logs import write

HEADER = (
    "JobID|User|Account|Partition|QOS|State|ExitCode|Submit|Start|End|Elapsed|AllocTRES"
    "|ConsumedEnergyRaw|Reservation|JobName"
)
ROWS = (
    # 8 cores for 4 h, half of it in each month, after a wait of 1 h. 4 kWh.
    "1|ana|bio|cpu|normal|COMPLETED|0:0|2024-01-31T21:00:00|2024-01-31T22:00:00|2024-02-01T02:00:00"
    "|04:00:00|billing=16,cpu=8,mem=2G,node=2|14400000||fold",
    # 4 cores and 2 GPUs for 1 h, after 3 h. 1 kWh.
    "2|ben|bio|gpu|high|FAILED|1:0|2024-01-31T23:00:00|2024-02-01T02:00:00|2024-02-01T03:00:00"
    "|01:00:00|billing=40,cpu=4,gres/gpu:a100=2,gres/gpu=2,mem=8G,node=1|3600000|course|a,b",
    # 2 cores for 2 h so far, with no wait.
    "3|ana|geo|cpu|normal|RUNNING|0:0|2024-02-01T02:00:00|2024-02-01T02:00:00|Unknown"
    "|02:00:00|billing=2,cpu=2,mem=1G,node=1|||mesh",
    "4_[1-5]|cy|geo|cpu|normal|PENDING|0:0|2024-02-01T03:30:00|Unknown|Unknown|00:00:00||||sweep",
)


def four_jobs(path):
    return write(path, HEADER, *ROWS)


def table(document):
    """The rows of `query --json`, as tuples."""
    return [tuple(row.values()) for row in document["data"]]
