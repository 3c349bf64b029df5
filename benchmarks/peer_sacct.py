#!/usr/bin/env python3
"""The peer for the sacct benchmark: DuckDB adding up core-seconds by user in one query.

    peer_sacct.py FILE_OR_GLOB        (needs: pip install duckdb)

It reads four columns of the 29. It does less than clusteruse: no steps, duplicates, suspended
time, GPUs or waits, and no account of the lines that it cannot read.
"""

import json
import sys

import duckdb

QUERY = """
SELECT "User", sum(NCPUS * date_diff('second', "Start", "End"))
FROM read_csv(?, delim='|', quote='', header=true, nullstr=['None', 'Unknown'],
              types={'JobID': 'VARCHAR', 'Start': 'TIMESTAMP', 'End': 'TIMESTAMP'})
GROUP BY "User" ORDER BY 2 DESC
"""

rows = duckdb.execute(QUERY, [sys.argv[1]]).fetchall()
print(json.dumps({user: seconds or 0 for user, seconds in rows}))
