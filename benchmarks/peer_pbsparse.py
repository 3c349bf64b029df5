#!/usr/bin/env python3
"""The peer for the PBS benchmark: pbsparse totalling a folder of accounting logs.

    peer_pbsparse.py FOLDER [TYPES]        (needs: pip install pbsparse)

Like clusteruse, it parses every line into typed times, sizes and durations. With TYPES as ER it
passes over all but the lines that end a run, which is enough for these totals, though not for
running or waiting jobs. It looks for no duplicates and lists no bad lines.
"""

import json
import sys
from pathlib import Path

from pbsparse import get_pbs_records

folder, *types = sys.argv[1:]
jobs = core_seconds = 0
for path in sorted(Path(folder).iterdir()):
    for record in get_pbs_records(str(path), process=True, type_filter="".join(types)):
        if record.type in "ER" and "[]" not in record.id:
            ran = int(record.end.timestamp() - record.start.timestamp())
            jobs += 1
            core_seconds += int(record.Resource_List["ncpus"]) * ran
print(json.dumps({"jobs": jobs, "core_seconds": core_seconds}))
