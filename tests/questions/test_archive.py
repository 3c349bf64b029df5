"""`summary --json` against the answers that the archive's generator wrote down."""

import shutil

import pytest

from tests.support.archive import make_archive
from tests.support.logs import cli, summary

PERIODS = ("1d", "1w", "1m", "1y", "all")


def assert_true(path, truth, *flags):
    for period in PERIODS:
        found = summary(path, "--period", period, *flags)
        assert found["rows"] == truth["rows"]
        for key, wanted in truth[period].items():
            value = {k: found[key][k] for k in wanted} if isinstance(wanted, dict) else found[key]
            close = wanted if isinstance(wanted, str) else pytest.approx(wanted, rel=1e-9)
            assert value == close, (period, key)


def zipped(folder, into):
    return shutil.make_archive(into / "logs", "zip", folder.parent, folder.name)


@pytest.mark.slow
def test_full_size_from_the_folder_and_from_a_zip(full_archive, tmp_path):
    assert full_archive.truth["rows"]["lines"] == 920_115
    assert_true(full_archive.folder, full_archive.truth)
    assert_true(zipped(full_archive.folder, tmp_path), full_archive.truth)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "days", "every"), [(2, 400, 5), (3, 400, 5), (4, 900, 15)])
def test_other_seeds(tmp_path, seed, days, every):
    flags = (f"--seed={seed}", f"--days={days}", f"--every={every}")
    folder, truth = make_archive(tmp_path / "archive", *flags)
    assert_true(folder, truth, "--no-cache")
    assert_true(zipped(folder, tmp_path), truth)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_an_export_reads_back_to_the_same_figures(tmp_path, kind):
    folder, truth = make_archive(tmp_path / "archive", "--days=60", "--seed=5")
    assert cli("export", folder, "-o", tmp_path / f"out.{kind}").code == 0
    kept = truth["rows"]["kept"]
    rows = {"lines": kept, "kept": kept, "duplicates": 0, "conflicts": 0, "rejected": 0}
    assert_true(tmp_path / f"out.{kind}", truth | {"rows": rows})
