"""Files as they are found: packed, encoded, damaged, or no logs at all."""

import bz2
import gzip
import io
import lzma
import os
import sys
import tarfile
import zipfile

import pytest

from logparse.files import unpack
from tests.support.logs import cli, load, problems, steady, summary, write

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

TEXT = "".join(f"{line}\n" for line in steady("2024-03-01 00:00", 12))  # 50 core-hours
CLEAN = TEXT.encode()


def zip_of(content, name="in/a.log"):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return out.getvalue()


def tar_of(content, name="in/a.log"):
    out, entry = io.BytesIO(), tarfile.TarInfo(name)
    entry.size = len(content)
    with tarfile.open(fileobj=out, mode="w") as archive:
        archive.addfile(entry, io.BytesIO(content))
    return out.getvalue()


FORMS = {
    "gzip": gzip.compress(CLEAN),
    "gzip in two parts": gzip.compress(CLEAN[:100]) + gzip.compress(CLEAN[100:]),
    "bzip2": bz2.compress(CLEAN),
    "xz": lzma.compress(CLEAN),
    "zstd": zstd.compress(CLEAN),
    "zip": zip_of(CLEAN),
    "tar": tar_of(CLEAN),
    "gzips in a tar.xz": lzma.compress(tar_of(gzip.compress(CLEAN))),
    "zip in a zip": zip_of(zip_of(CLEAN)),
    "escaping name": tar_of(CLEAN, "../../a.log"),
    "crlf": CLEAN.replace(b"\n", b"\r\n"),
    "cr": CLEAN.replace(b"\n", b"\r"),
    "bom": TEXT.encode("utf-8-sig"),
    "boms from cat": b"".join(line.encode("utf-8-sig") for line in TEXT.splitlines(True)),
    "utf-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a bom": TEXT.encode("utf-16-be"),
    "utf-32": TEXT.encode("utf-32"),
    "stray bytes": CLEAN.replace(b" cpu_total", b" \xffcpu_total").replace(b"\n2", b"\n\x81\x002"),
    "a hole of zeros": bytes(200_000) + CLEAN,
    "ctrl-z": CLEAN + b"\x1a",
    "spreadsheet": "".join(f'"{line}";;\n' for line in TEXT.splitlines()).encode() + b";;\n",
}


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("block", [7, 1 << 20])
def test_every_form_gives_the_clean_result(tmp_path, monkeypatch, form, block):
    monkeypatch.setattr(unpack.Stream.read, "__defaults__", (block,))
    (tmp_path / "any name").write_bytes(FORMS[form])
    found = summary(tmp_path)
    assert (found["core_hours"], found["rows"]["lines"], found["rows"]["kept"]) == (50, 12, 12)
    assert load(tmp_path).snapshots.samples["line"].to_list() == list(range(1, 13))
    assert os.listdir(tmp_path) == ["any name"]


def test_a_row_names_its_place_inside_an_archive(tmp_path):
    (tmp_path / "logs.zip").write_bytes(zip_of(CLEAN + b"oops\n"))
    assert "logs.zip/in/a.log:13: rejected" in cli("check", tmp_path).out


def test_windows_1252_and_utf_8_name_one_cluster(tmp_path):
    for hour, encoding in enumerate(("cp1252", "utf-8")):
        line = f"2024-03-01 0{hour}:00, cluster=Zürich, cpu_used=1\n"
        (tmp_path / f"{hour}.log").write_bytes(line.encode(encoding))
    assert (summary(tmp_path)["cluster"], summary(tmp_path)["samples"]) == ("Zürich", 2)


@pytest.mark.parametrize("title", ["Usage for March", "time, " + "cpu_used, cpu_total, " * 9])
def test_a_title_line_is_listed_and_changes_no_figure(tmp_path, title):
    dataset = load(write(tmp_path / "a.log", title, TEXT))
    assert dataset.snapshots.counts["kept"] == 12
    assert problems(dataset) == [(1, "rejected", "does not start with a time")]


def test_a_truncated_gzip_gives_its_whole_lines(tmp_path):
    lines = steady("2024-03-01 00:00", 5000)
    packed = gzip.compress("\n".join(lines).encode())
    (tmp_path / "a.gz").write_bytes(packed[: len(packed) // 2])
    dataset = load(tmp_path)
    assert 2000 < dataset.snapshots.counts["kept"] < 3000
    assert set(dataset.snapshots.samples["cpu_total"]) == {100}
    assert dataset.skipped[0].reason.startswith("damaged")


def test_what_is_no_log_is_listed_and_skipped(tmp_path):
    write(tmp_path / "deep" / "a.log", TEXT)
    (tmp_path / os.fsdecode(b"caf\xe9.bin")).write_bytes(bytes(range(256)) * 50)
    (tmp_path / "broken.zip").write_bytes(zip_of(CLEAN)[:-30])
    (tmp_path / "broken.parquet").write_bytes(b"PAR1 and no more")
    (tmp_path / "book.xlsx").write_bytes(zip_of(b"", "[Content_Types].xml"))
    write(tmp_path / "other.log", "2024-03-01 00:00, temperature=20")
    write(tmp_path / "empty.log")
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "dangling").symlink_to("nowhere")
    (tmp_path / "deep" / "up").symlink_to(tmp_path)
    (tmp_path / "latest").symlink_to("deep/a.log")
    dataset = load(tmp_path)
    assert list(dataset.snapshots.counts.values()) == [12, 12, 0, 0, 0]
    expected = {
        "book.xlsx": "save it as CSV",
        "broken.parquet": "damaged",
        "broken.zip": "damaged",
        "caf\\xe9.bin": "binary data",
        "dangling": "No such file",
        "deep/up": "already read",
        "empty.log": "empty",
        "latest": "already read as deep/a.log",
        "loop": "a loop of links",
        "other.log": "no snapshot key",
        "pipe": "not a file",
    }
    assert [file for file, _ in dataset.skipped] == list(expected)
    assert all(expected[file] in reason for file, reason in dataset.skipped)


def test_an_unreadable_file_is_listed_and_tried_again(tmp_path, monkeypatch):
    write(tmp_path / "a.log", TEXT)
    write(tmp_path / "b.log", *steady("2024-03-01 01:00", 12))
    real = unpack.open_file

    def denied(path):  # file modes do not stop root
        if path.endswith("b.log"):
            raise PermissionError(13, "Permission denied")
        return real(path)

    with monkeypatch.context() as patch:
        patch.setattr(unpack, "open_file", denied)
        result = cli("summary", tmp_path)
    assert result.code == 0 and "b.log: cannot be read: Permission denied" in result.err
    assert summary(tmp_path)["core_hours"] == 100


@pytest.mark.parametrize(
    "table",
    [
        "time,cpu_used,cpu_total,power\n2024-03-01T00:00:00,1200,2400,1.5\n",
        "sep=;\nUsage\n\nTime;CPU_used;cpu_total;power;\n2024-03-01;1200;2400;1,5;\n;;;;\n",
        'time,cpu_used,cpu_total,power\r\n"1 Mar 2024 0:00","1,200","2,400","1.5"',
        "Date,Time,cpu_used,cpu_total,power\n2024-03-01,00:00,1200,2400,1.5\n",
        "time;cpu_used;cpu_total;power\n2024-03-01 00:00;1.200;2.400;1,5\n",
        "power\tcpu_total\ttime\tcpu_used\n1.5\t2400\t2024/3/1 0:00\t1200\n",
    ],
)
def test_an_export_after_a_spreadsheet(tmp_path, table):
    (tmp_path / "2020-01-01.csv").write_text(table)
    found = summary(tmp_path)
    assert (found["first"], found["core_hours"]) == ("2024-03-01T00:00:00", 100)
    assert (found["mean"]["power"], found["rows"]["lines"]) == (1.5, 1)


def test_a_row_with_the_wrong_number_of_cells_is_never_read_shifted(tmp_path):
    rows = ("2024-03-01 00:00,1,2", "2024-03-01 00:05,1,200,2400", "2024-03-01 00:10,5")
    dataset = load(write(tmp_path / "a.csv", "time,cpu_used,cpu_total", *rows))
    assert problems(dataset) == [
        (3, "rejected", "4 cells, where the header has 3"),
        (4, "rejected", "2 cells, where the header has 3"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_exported_means_read_back_but_never_displace_samples(tmp_path, kind):
    high = steady("2024-03-01 00:30", 6, pairs="cpu_used=51, cpu_total=100")
    log = write(tmp_path / "a.log", *steady("2024-03-01 00:00", 6), *high)
    means = tmp_path / f"means.{kind}"
    assert cli("export", log, "--every", "1h", "-o", means).code == 0
    assert summary(means)["mean"]["cpu_used"] == 50.5
    assert "exported means" in cli("summary", means).err
    both = summary(tmp_path)
    assert (both["core_hours"], both["rows"]["lines"], both["skipped_files"]) == (50.5, 12, 1)


@pytest.mark.parametrize(("last", "kept"), [("80,1", 1), ("8", 1), ("80,100", 2)])
def test_a_tables_last_row_may_be_half_written(tmp_path, last, kept):
    text = f"time,cpu_used,cpu_total\n2024-03-01 00:00,80,100\n2024-03-01 00:05,{last}"
    (tmp_path / "a.csv").write_text(text)
    found = summary(tmp_path)
    assert (found["utilization_percent"], found["rows"]["kept"], found["rows"]["lines"]) == (
        80,
        kept,
        2,
    )


def test_joined_tables_are_each_read_by_their_own_header(tmp_path):
    first = ("time,cpu_used,cpu_total", "2024-03-01 00:00,80,100")
    dataset = load(
        write(tmp_path / "a", *first, "time;cpu_total;cpu_used", "2024-03-01 00:05;100;80")
    )
    rows = dataset.snapshots.samples.select("cpu_used", "cpu_total", "line").rows()
    assert (rows, dataset.snapshots.counts["lines"]) == ([(80, 100, 2), (80, 100, 4)], 2)


def test_an_export_beside_the_logs_displaces_no_line(tmp_path):
    write(tmp_path / "a.log", TEXT)
    write(tmp_path / "z.csv", "time,cpu_percent", "2024-03-01 00:00,50")
    assert summary(tmp_path)["core_hours"] == 50


def test_the_collectors_working_folder_is_passed_over(tmp_path):
    write(tmp_path / "a.log", *steady("2024-03-01 00:00", 2))
    write(tmp_path / ".clusteruse" / "b.part", *steady("2024-03-02 00:00", 2))
    assert load(tmp_path).counts["lines"] == 2


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    "opening", ["\x1b[1;32m\x1b[0m" * 9, "#" * 300, "x" * 252 + "🙂" * 4, "x" * 253 + "🙂" * 4]
)
def test_utf_16_that_opens_with_colour_codes_or_is_cut_inside_an_emoji(tmp_path, encoding, opening):
    text = "\n".join([f"# {opening}", *steady("2024-03-01", 24), ""])
    (tmp_path / "a").write_bytes(text.encode(encoding))
    assert summary(tmp_path)["core_hours"] == 100
