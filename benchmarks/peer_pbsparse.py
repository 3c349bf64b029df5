#!/usr/bin/env python3
"""The peer for the PBS benchmark: pbsparse totalling a folder of accounting logs.

    peer_pbsparse.py FOLDER [--raw]        (needs: pip install pbsparse)

`type_filter` lets pbsparse pass over all but the E and R lines without parsing them, and
`process=True` gives typed times, memory and durations, as clusteruse does. With --raw it converts
nothing, which is the least work that can give these totals. Either way it does less than
clusteruse: no running or waiting jobs, no duplicates, no rejected lines, and only one core.
"""

import json
import sys
from pathlib import Path

from pbsparse import get_pbs_records

typed = "--raw" not in sys.argv
jobs = core_seconds = 0
for path in sorted(Path(sys.argv[1]).iterdir()):
    for record in get_pbs_records(str(path), process=typed, type_filter="ER"):
        if "[]" in record.id:
            continue
        if typed:
            ran = int(record.end.timestamp() - record.start.timestamp())
        else:
            ran = int(record.end) - int(record.start)
        jobs += 1
        core_seconds += int(record.Resource_List["ncpus"]) * ran
print(json.dumps({"jobs": jobs, "core_seconds": core_seconds}))
