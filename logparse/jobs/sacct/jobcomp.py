"""Slurm's job completion log (JobCompType=jobcomp/filetxt), spelled as `sacct -P` would."""

import re
from dataclasses import dataclass

import polars as pl

from logparse.batch import Batch, Content, Pieces, Text
from logparse.jobs.records import JobFormat
from logparse.jobs.sacct.runs import batch_of
from logparse.lines import mostly, opening_lines, sound_lines, unless, whole_lines
from logparse.problems import first_true

# A spreadsheet that split the line into cells leaves its own marks between the pairs.
_GAP = r'"?[ ,;|\t]"?'
_WORD = r'[^ ;|\t"]*?'
# Only the name and what follows ProcCnt are free text, so these keys fix each other's places.
_HEAD = _GAP.join(
    (
        r'^"?JobId=(?<job>[0-9]+)',
        r"UserId=(?<user>.*?)",
        r"GroupId=(?<group>.*?)",
        r"Name=(?<jobname>.*)",
        f"JobState=(?<state>{_WORD})",
        f"Partition=(?<partition>{_WORD})",
        f"TimeLimit=(?<timelimitraw>{_WORD})",
        f"StartTime=(?<start>{_WORD})",
        f"EndTime=(?<end>{_WORD})",
        f"NodeList=(?<nodelist>{_WORD})",
        "NodeCnt=(?<allocnodes>[0-9]+)",
        f'ProcCnt=(?<alloccpus>[0-9]+)(?<rest>{_GAP}.*|"?)$',
    )
)
_LATER_KEYS = {
    "tres": "Tres",
    "allocgres": "Gres",
    "account": "Account",
    "cluster": "Cluster",
    "submit": "SubmitTime",
    "eligible": "EligibleTime",
    "array": "ArrayJobId",
    "task": "ArrayTaskId",
    "leader": "HetJobId",
    "offset": "HetJobOffset",
    "qos": "QOS",
    "reservation": "ReservationName",
    "wckey": "WcKey",
    "exit_code": "ExitCode",
}


def pieces(content: Content) -> Pieces | None:
    if not mostly(opening_lines(content.start), re.compile(f'"?JobId=[0-9]+{_GAP}UserId=').match):
        return None
    # Older releases end the line with the working folder, and no figure is read from that.
    last = r"\bExitCode=[0-9]+:[0-9]" if b"ExitCode=" in content.start[:65_536] else "WorkDir="
    whole = whole_lines(content.blocks, lambda line: bool(re.search(last, line)))
    return ((JobcompFormat(), block) for block in whole)


@dataclass(frozen=True)
class JobcompFormat(JobFormat):
    def parse(self, text: Text) -> Batch:
        lines, line = sound_lines(text), pl.col("text").str
        rows = lines.rows.with_columns(found=line.extract_groups(_HEAD)).unnest("found")
        faults = {
            "two lines run together": line.contains(f'[^"]"*JobId=[0-9]+{_GAP}UserId='),
            "not a whole line of Slurm's job completion log": pl.col("job").is_null(),
        }
        rows = lines.reject(rows, first_true(faults)).with_columns(
            pl.col("rest")
            .str.extract(f'.*{_GAP}{key}=({_WORD})(?:{_GAP}[A-Z]\\w*=|[ ,;|\t"]*$)')
            .alias(name)
            for name, key in _LATER_KEYS.items()
        )
        return batch_of(lines._replace(rows=_as_sacct(rows)), jobcomp=True)


def _as_sacct(rows: pl.DataFrame) -> pl.DataFrame:
    copied = ["user", "group", "state", "partition", "timelimitraw", "start", "end", "nodelist"]
    copied += ["allocnodes", "alloccpus", "account", "cluster", "submit", "eligible"]
    copied += ["qos", "reservation", "wckey", "exit_code"]
    table = rows.select(
        "line",
        *(unless(pl.col(name)).alias(name) for name in (*copied, "jobname", "allocgres")),
        jobid=pl.coalesce(
            pl.format("{}_{}", "array", "task"), pl.format("{}+{}", "leader", "offset"), "job"
        ),
        reqtres=unless(pl.col("tres")),
    )
    return table if table["allocgres"].count() else table.drop("allocgres")
