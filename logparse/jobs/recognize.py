"""Which scheduler's accounting a stream holds, if any."""

from collections.abc import Iterator

from logparse.batch import Options, Pieces
from logparse.jobs import gridengine, lsf, pbs, swf
from logparse.jobs.sacct import jobcomp
from logparse.jobs.sacct import json_export as sacct_json
from logparse.jobs.sacct import text as sacct_text


def job_pieces(start: bytes, blocks: Iterator[bytes], options: Options) -> Pieces | None:
    """`start` is the first of `blocks`. A format that is not the stream's takes none of them."""
    readers = (
        sacct_json.pieces,
        jobcomp.pieces,
        sacct_text.pieces,
        pbs.pieces,
        gridengine.pieces,
        lsf.pieces,
        swf.pieces,
    )
    return next(filter(None, (read(start, blocks, options) for read in readers)), None)
