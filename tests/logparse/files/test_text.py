import io
import subprocess
import sys

import pytest

from logparse.files.text import as_windows_1252, decode, line_blocks
from logparse.files.unpack import Stream

LINE = "2024-03-01 10:00, cluster=Søren, cpu_used=1\n"
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


def text_of(content):
    blocks = line_blocks(Stream(io.BytesIO(content).read))
    return b"".join(map(as_windows_1252, blocks)).decode()


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("text", [LINE, LINE * 100, "user=Sørens\n"])
def test_every_encoding_gives_the_same_text(text, encoding):
    assert text_of(text.encode(encoding)) == decode(text.encode(encoding)) == text


def test_a_stray_byte_changes_no_other_line():
    assert text_of(LINE.encode() + b"\xff\n" + LINE.encode()) == f"{LINE}ÿ\n{LINE}"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_utf_16_may_be_cut_off_inside_a_character(encoding):
    assert text_of((LINE + "2").encode(encoding)[:-1]) == LINE


@pytest.mark.parametrize("zeros", [1, 2, 100, 400, 5000])
def test_zeros_from_a_crash_are_no_sign_of_utf_16(zeros):
    text = LINE + "\0" * zeros + LINE * 9
    assert text_of(text.encode()) == text


def test_bytes_of_no_known_encoding_are_an_error():
    with pytest.raises(UnicodeDecodeError):
        decode(b"name = '\x81'\n")


def test_utf_8_loads_neither_the_detector_nor_polars():
    script = (
        "import sys; from logparse.files.text import decode, wide_encoding;"
        "decode(b'S\\xc3\\xb8ren'); wide_encoding(b'abc\\xc3');"
        "assert not {'charset_normalizer', 'polars'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
