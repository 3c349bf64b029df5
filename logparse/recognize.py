"""Which format a stream is in, told from its content."""

import re
from itertools import chain

from logparse.batch import NotALog, Options, Pieces
from logparse.find import Found, readable
from logparse.snapshots import recognize as snapshots
from logparse.text import SAMPLE_BYTES, as_windows_1252, is_binary, line_blocks
from logparse.unpack import Stream

# Something that each GPU format opens with, so that other sites never load those readers.
_GPU_SIGN = re.compile(
    rb"gpu *=|nvidia_smi_log|username|query_time|utilization\.gpu|memory\.used|power\.draw"
    rb"|temperature\.gpu|used_(?:gpu_)?memory"
)


def pieces_of(stream: Stream, options: Options, found: Found, suffix: str) -> Pieces:
    """`suffix` is the stream's name inside the file. Raises NotALog."""
    if stream.head.startswith(b"PAR1"):
        return snapshots.parquet_pieces(stream.read_whole())
    rest = line_blocks(stream)
    start = next(rest, b"")
    blocks = chain([start], rest)
    # First, because a node's reason may look like a sample.
    if b'"why"' in start[:SAMPLE_BYTES]:
        from logparse.causes.reader import cause_pieces

        if (pieces := cause_pieces(start, blocks)) is not None:
            return pieces
    if not snapshots.opens_with_a_sample(start):
        if is_binary(start):
            raise NotALog("binary data, not a log")
        if _GPU_SIGN.search(start[:SAMPLE_BYTES].lower() + " ".join(options.columns).encode()):
            from logparse.gpus.origin import Origin
            from logparse.gpus.recognize import gpu_pieces

            origin = Origin(readable(found.path) + suffix, found.fingerprint[1])
            if (pieces := gpu_pieces(start, blocks, options, origin)) is not None:
                return pieces
        # Not at the top: a site with snapshots alone is spared loading these readers.
        from logparse.jobs.recognize import job_pieces

        if (pieces := job_pieces(start, blocks, options)) is not None:
            return pieces
    return snapshots.text_pieces(map(as_windows_1252, blocks))
