"""Which format a stream is in, told from its content."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING

from logparse import parquet, profiles
from logparse.batch import NotALog, Options, Pieces
from logparse.files.find import Found, readable
from logparse.files.text import SAMPLE_BYTES, as_windows_1252, is_binary, line_blocks
from logparse.files.unpack import Stream
from logparse.snapshots import recognize as snapshots

if TYPE_CHECKING:
    from logparse.gpus.origin import Origin

# Something that each GPU format opens with, so that other sites never load those readers.
_GPU_SIGN = re.compile(
    rb"gpu *=|nvidia_smi_log|username|query_time|utilization\.gpu|memory\.(?:used|total)"
    rb"|power\.draw|temperature\.gpu|used_(?:gpu_)?memory| mib[,\n]"
    rb"|nvidia-smi |initialize nvml|the device handle|no devices were found"
)
_PICKLES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05", b"ccopy_reg\n", b"cpandas.")


def pieces_of(stream: Stream, options: Options, found: Found, suffix: str) -> Pieces:
    """`suffix` is the stream's name inside the file. Raises NotALog."""
    if kind := profiles.file_kind(found.name, suffix, stream.peek()):
        packed = kind == profiles.RANKS and suffix
        raise NotALog(f"{kind}, which is read only outside an archive" if packed else kind)
    if stream.head.startswith(_PICKLES):
        raise NotALog(_how_to_convert(found.name + suffix))
    if stream.head.startswith(b"PAR1"):
        content = stream.read_whole()
        if b"username" in content[-SAMPLE_BYTES * 32 :].lower():
            from logparse.gpus.board import parquet_pieces

            if (pieces := parquet_pieces(content, options, _origin(found, suffix))) is not None:
                return pieces
        return _table_pieces(*parquet.as_csv(content), options)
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
        named = " ".join(options.columns).encode(errors="replace")
        if _GPU_SIGN.search((start[:SAMPLE_BYTES] + named).lower()):
            from logparse.gpus.recognize import gpu_pieces

            if (pieces := gpu_pieces(start, blocks, options, _origin(found, suffix))) is not None:
                return pieces
        # Not at the top: a site with snapshots alone is spared loading these readers.
        from logparse.jobs.recognize import job_pieces

        if (pieces := job_pieces(start, blocks, options)) is not None:
            return pieces
    return snapshots.text_pieces(map(as_windows_1252, blocks))


def _table_pieces(names: list[str], rows: Iterator[bytes], options: Options) -> Pieces:
    if (pieces := snapshots.table_pieces(names, rows)) is not None:
        return pieces
    from logparse.jobs.sacct import layout, text

    header = ",".join(re.sub(r"[,;|\s]", "_", name) for name in names)
    if layout.from_header(header):
        start = f"{header}\n".encode() + next(rows, b"")
        if (pieces := text.pieces(start, chain([start], rows), options)) is not None:
            return pieces
    raise NotALog("a Parquet file without the columns of an export or a job table")


def _origin(found: Found, suffix: str) -> "Origin":
    from logparse.gpus.origin import Origin

    return Origin(readable(found.path) + suffix, found.fingerprint[1])


def _how_to_convert(path: str) -> str:
    name = path.rpartition("/")[2]
    # The command is meant to be pasted, so a name that a shell would act on stays out of it.
    name = name if re.fullmatch(r"[\w.-]+", name) else "FILE"
    return (
        "a pickle, which is never loaded since that can run code. If you trust it, convert it: "
        f"python -c \"import pandas; pandas.read_pickle('{name}').to_csv('history.csv')\""
    )
