"""A synthetic record of notices, which were never sent. One simulated user heeded theirs."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from clusteruse.demo.workload import MENDED, MENDED_DAYS_AGO
from clusteruse.notice_record import Entry
from clusteruse.notice_settings import Notices

_TOLD = ((MENDED, MENDED_DAYS_AGO, "underused_cores"), ("user04", 9, "underused_cores"))


def write_notices(folder: Path, now: int) -> Notices:
    file, usual = folder / "synthetic-notices.jsonl", Notices()
    with file.open("wb") as out:
        for user, days_ago, rule in _TOLD:
            time = datetime.fromtimestamp(now, UTC) - timedelta(days=days_ago)
            entry = Entry(
                time=time,
                status="sent",
                user=user,
                email=f"{user}@hpc.example",
                message_id=f"<synthetic-{user}@hpc.example>",
                start=time - timedelta(days=usual.days),
                end=time,
                rules=(rule,),
            )
            out.write(entry.line)
    return Notices(record=str(file))
