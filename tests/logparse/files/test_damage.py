"""Damage anywhere in a packed file is named. Each synthetic hour holds 50 core-hours."""

import bz2
import gzip
import io
import lzma
import os
import random
import subprocess
import sys
import tarfile
import zipfile
from functools import partial

import pytest

from logparse.files import unpack
from logparse.limits import Damaged
from tests.support import pilots, ranks
from tests.support.logs import cli, load, steady, summary
from tests.support.needs import ROOT

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

HOURS = ["".join(f"{s}\n" for s in steady(f"2024-03-01 0{h}:00", 12)).encode() for h in range(3)]
FIRST, SECOND, THIRD = HOURS
COMPRESSORS = {
    "gzip": partial(gzip.compress, mtime=0),
    "bzip2": bz2.compress,
    "xz": partial(lzma.compress, preset=0),
    # As the zstd command does. Without a checksum, a changed byte cannot be told.
    "zstd": partial(zstd.compress, options={zstd.CompressionParameter.checksum_flag: 1}),
}
gz, bz, xz, zst = COMPRESSORS.values()
MEMBER = 1536  # an hour in a tar: one block of header and two of data


def tar(*contents, name="{}.log", layout=tarfile.USTAR_FORMAT):
    """With its two end blocks, and no more padding."""
    out = b""
    for number, content in enumerate(contents):
        entry = tarfile.TarInfo(name.format(number))
        entry.size = len(content)
        out += entry.tobuf(layout) + content + bytes(-len(content) % 512)
    return out + bytes(1024)


def zipped(*contents, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.comment = b"synthetic"
        archive.writestr(zipfile.ZipInfo("logs/"), b"")
        for number, content in enumerate(contents):
            archive.writestr(zipfile.ZipInfo(f"logs/{number}.log"), content, method)
    return out.getvalue()


def flipped(content, at, mask=0xFF):
    changed = bytearray(content)
    changed[at] ^= mask
    return bytes(changed)


def outcome(folder, content):
    """The core-hours, and the names in which damage was found."""
    (folder / "usage").write_bytes(content)
    damaged = [file for file, reason in load(folder).skipped if reason.startswith("damaged: ")]
    return summary(folder)["core_hours"], damaged


@pytest.mark.parametrize(
    ("case", "file"), [("damaged-second-stream", "usage.log.bz2"), ("tar-cut", "usage.tar")]
)
def test_the_first_hour_is_read_and_the_file_is_named(case, file):
    folder = ROOT / "tests" / "cases" / case
    found = summary(folder)
    assert (found["core_hours"], found["samples"], found["skipped_files"]) == (50, 12, 1)
    assert f"{file}: damaged" in cli("summary", folder).err
    assert f"{file}: skipped: damaged" in cli("check", folder).out


LATER_STREAMS = {
    "a bad magic number": lambda packed: flipped(packed, 0),
    "a bad middle": lambda packed: flipped(packed, len(packed) // 2),
    "a bad checksum": lambda packed: flipped(packed, -3),
    "a cut": lambda packed: packed[:9],
    "one byte": lambda packed: packed[:1],
    "plain text": lambda _: SECOND,
    "garbage after padding": lambda _: bytes(200_000) + b"?",
}


@pytest.mark.slow
@pytest.mark.parametrize("packing", COMPRESSORS)
@pytest.mark.parametrize("damage", LATER_STREAMS)
def test_a_damaged_later_stream(tmp_path, packing, damage):
    pack = COMPRESSORS[packing]
    assert outcome(tmp_path, pack(FIRST) + LATER_STREAMS[damage](pack(SECOND))) == (50, ["usage"])


TAR, ZIP = tar(*HOURS), zipped(*HOURS)
CHECKSUM = ZIP.rindex(b"PK\1\2") + 16  # the last member's, in the directory; its sizes follow
EMPTIED = ZIP[:CHECKSUM] + bytes(12) + ZIP[CHECKSUM + 12 :]
LONG_NAME = "x" * 120 + "{}.log"
DAMAGED = {
    "tar cut at a header": (TAR[:MEMBER], 50, ["usage"]),
    "tar cut in a header": (TAR[: MEMBER + 200], 50, ["usage"]),
    "tar cut after a header": (TAR[: MEMBER + 512], 50, ["usage"]),
    "tar cut in a member": (TAR[: MEMBER + 512 + 6 * 45], 75, ["usage", "usage/1.log"]),
    "tar without end blocks": (TAR[:-1024], 150, ["usage"]),
    "tar with a corrupt header": (flipped(TAR, MEMBER + 3), 50, ["usage"]),
    "tar with a zeroed header": (TAR[:MEMBER] + bytes(512) + TAR[MEMBER + 512 :], 50, ["usage"]),
    "tar with garbage after it": (TAR + b"garbage", 150, ["usage"]),
    "joined tars, the second corrupt": (tar(FIRST) + flipped(tar(SECOND), 3), 50, ["usage"]),
    "cut tar in a whole gzip": (gz(TAR[:MEMBER]), 50, ["usage"]),
    "tar in a gzip without its checksum": (gz(TAR)[:-8], 150, ["usage"]),
    "tar over two streams": (bz(TAR[:MEMBER]) + flipped(bz(TAR[MEMBER:]), 0), 50, ["usage"]),
    "bad xz in a tar": (tar(FIRST, xz(SECOND) + b"?" * 20), 100, ["usage/1.log"]),
    "cut tar in a zip": (zipped(TAR[:MEMBER], SECOND), 100, ["usage/logs/0.log"]),
    "cut zip in a tar": (tar(zipped(SECOND)[:-40], FIRST), 50, ["usage/0.log"]),
    "zip with a bad member": (flipped(ZIP, ZIP.index(b"2.log") + 30), 100, ["usage/logs/2.log"]),
    "zip that lists a member as empty": (EMPTIED, 100, ["usage"]),
    "joined zips": (zipped(SECOND) + zipped(FIRST), 50, ["usage"]),
    "zip and a cut one": (zipped(FIRST) + zipped(SECOND)[:-40], 50, ["usage"]),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", DAMAGED)
def test_a_damaged_archive(tmp_path, case):
    content, core_hours, names = DAMAGED[case]
    assert outcome(tmp_path, content) == (core_hours, names)


WHOLE = {
    **{
        f"padded {name}": pack(FIRST) + bytes(7) + pack(b"") + pack(SECOND + THIRD) + bytes(200_000)
        for name, pack in COMPRESSORS.items()
    },
    "zstd with skippable frames": b"".join(b"P*M\x18\4\0\0\0size" + zst(h) for h in HOURS),
    "padded tar": TAR + bytes(200_001),
    "tar with one end block": TAR[:-512],
    "joined tars": tar(FIRST) + bytes(9000) + tar() + tar(SECOND, THIRD),
    "joined tar.gz": gz(tar(FIRST)) + gz(tar(SECOND, THIRD)),
    "GNU long names": tar(*HOURS, name=LONG_NAME, layout=tarfile.GNU_FORMAT),
    "pax long names": tar(*HOURS, name=LONG_NAME, layout=tarfile.PAX_FORMAT),
    "padded zip": ZIP + bytes(10_000),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", WHOLE)
def test_padding_and_joining_are_no_damage(tmp_path, case):
    assert outcome(tmp_path, WHOLE[case]) == (150, [])


@pytest.mark.parametrize("flags", [["--format=v7"], ["--sparse"], ["--sparse", "--format=pax"]])
def test_what_the_tar_command_writes(tmp_path, flags):
    with open("a.log", "wb") as holed:
        holed.seek(1 << 20)
        holed.write(FIRST)
    with open("b.log", "wb") as plain:
        plain.write(SECOND)
    made = subprocess.run(["tar", "-cf-", *flags, "a.log", "b.log"], capture_output=True)
    assert outcome(tmp_path, made.stdout) == (100, [])


def test_a_zip64_written_to_a_pipe_is_whole(tmp_path):
    reading, writing = os.pipe()
    with open(writing, "wb") as pipe, zipfile.ZipFile(pipe, "w") as archive:
        for number, hour in enumerate(HOURS):
            with archive.open(f"{number}.log", "w", force_zip64=True) as member:
                member.write(hour)
    with open(reading, "rb") as pipe:
        assert outcome(tmp_path, pipe.read()) == (150, [])


def unpacked(content):
    """All the bytes inside, or None if damage is reported."""
    whole = b""
    for _, stream in unpack.members(io.BytesIO(content)):
        try:
            if isinstance(stream, Damaged):
                raise stream
            whole += stream.read_whole()
        except Damaged:
            return None
    return whole


# Each as its parts. A cut between two parts leaves a whole file, so nothing could tell it.
PACKED = {
    **{name: [pack(hour) for hour in HOURS] for name, pack in COMPRESSORS.items()},
    "tar": [TAR],
    "pax tar": [tar(*HOURS, name=LONG_NAME, layout=tarfile.PAX_FORMAT)],
    "tar.gz": [gz(TAR)],
    "tar.bz2 in two streams": [bz(TAR[:MEMBER]) + bz(TAR[MEMBER:])],
    "joined tar.zst": [zst(tar(FIRST)), zst(tar(SECOND, THIRD))],
    "zip": [ZIP],
    "stored zip": [zipped(*HOURS, method=zipfile.ZIP_STORED)],
    "zip in a stored zip": [zipped(zipped(FIRST), SECOND, THIRD, method=zipfile.ZIP_STORED)],
    "tar.xz in a zip": [zipped(xz(tar(FIRST, SECOND)), THIRD)],
}


def spoiled(parts, rng, count):
    """Copies with one cut or one changed byte. Plain tar has no checksum for a member's data."""
    content, ends = b"".join(parts), {len(b"".join(parts[:n])) for n in range(len(parts))}
    in_data = {at for hour in HOURS if content[257:262] == b"ustar" for at in span(content, hour)}
    for at in rng.sample(range(len(content)), min(count, len(content))):
        if at not in ends:
            yield content[:at]
        if at not in in_data:
            yield flipped(content, at, rng.choice([1, 0x80, rng.randrange(1, 256)]))


def span(content, part):
    return range(content.index(part), content.index(part) + len(part))


@pytest.mark.slow
@pytest.mark.parametrize("form", PACKED)
def test_a_spoiled_file_unpacks_whole_or_is_damaged(form):
    assert unpacked(b"".join(PACKED[form])) == b"".join(HOURS)
    for content in spoiled(PACKED[form], random.Random(1), 1000):
        # One that has lost its magic number is handed on as it is, which the next test follows.
        assert unpacked(content) in (b"".join(HOURS), None, content)


def test_a_spoiled_file_gives_every_sample_or_is_listed(tmp_path):
    rng = random.Random(2)
    for form, parts in PACKED.items():
        whole = b"".join(parts)
        unrecognizable = [flipped(whole, 0), whole[:3], whole[:200]]
        for number, content in enumerate([*spoiled(parts, rng, 20), *unrecognizable]):
            (tmp_path / f"{form} {number}").write_bytes(content)
    dataset = load(tmp_path, cache=False)
    listed = {file.partition("/")[0] for file, _ in dataset.skipped}
    listed |= set(dataset.problems.filter(kind="rejected")["file"])
    silent = [file for file in tmp_path.iterdir() if file.name not in listed]
    assert len(silent) < len(listed)
    assert [file.name for file in silent if unpacked(file.read_bytes()) != b"".join(HOURS)] == []


def test_every_reader_passes_damage_on(tmp_path):
    sample = ROOT / "log" / "sample"
    files = [*sample.glob("synthetic-*"), *sample.glob("jobs/*"), *sample.glob("gpus/*")]
    for file in files:
        (tmp_path / file.name).write_bytes(gz(file.read_bytes()) + b"garbage")
    named = {file for file, reason in load(tmp_path).skipped if reason.startswith("damaged")}
    assert named == {file.name for file in files}


def test_a_trace_with_a_damaged_later_stream_is_left_out(tmp_path):
    ranks.trace(tmp_path / "rank0.json", 0)
    text = ranks.trace(tmp_path / "rank1.json", 1).read_bytes()
    (tmp_path / "rank1.json").write_bytes(bz(text) + flipped(bz(b"\n"), 0))
    assert any("damaged" in note for note in ranks.result("compute_op_sum", tmp_path).notes)


def test_a_session_in_a_cut_tar_is_named(tmp_path):
    texts = [text.encode() for text in pilots.profiles().values()]
    (tmp_path / "a.tar").write_bytes(tar(*texts, name=pilots.SESSION + "/{}.prof")[:-1024])
    assert "the tar is cut short" in cli("pilots", "--json", tmp_path).out


@pytest.mark.parametrize("fault", [MemoryError(), OSError(5, "Input/output error")])
def test_a_failing_machine_is_not_taken_for_damage(fault):
    """Or the cache would keep calling a whole file damaged."""

    class Failing(io.BytesIO):
        def read(self, size):
            if self.tell():
                raise fault
            return super().read(size)

    with pytest.raises(type(fault)):
        for _, stream in unpack.members(Failing(gz(random.Random(3).randbytes(300_000)))):
            stream.read_whole()
