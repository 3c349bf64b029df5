"""The files of `charges -o`."""

import csv
import html
import re
import time

import openpyxl
import pytest

from tests.support.charges import RATES, ROWS, centre, charges, grant
from tests.support.logs import cli, write

LATE = "6|cy|bio|cpu|normal|COMPLETED|2024-02-01T01:00:00|2024-02-01T02:00:00|cpu=5,node=1"


def issue(config, folder):
    result = cli("charges", "--config", config, "--month", "2024-02", "-o", folder)
    assert result.code == 0, result.err
    files = (file for file in folder.rglob("*") if file.is_file())
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def text_of(page):
    body = page.decode().partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def sheets_of(file):
    return {sheet.title: list(sheet.values) for sheet in openpyxl.load_workbook(file)}


def test_a_statement_and_the_workbook(tmp_path):
    write(tmp_path / "a.csv", "account,name,parent,pi,Fund", "sci,,,,", "bio,Cells,sci,ben,F-1")
    write(tmp_path / "p.csv", "user,name", "ben,B Test")
    tree = '[organization]\naccounts = "a.csv"\npeople = "p.csv"\nlevels = ["college"]\n'
    config = centre(tmp_path, settings=RATES + tree + grant("bio", "charge = 100"))
    files = issue(config, out := tmp_path / "out")
    bio, geo = (text_of(files[f"statement-2024-02-{name}.html"]) for name in ("bio", "geo"))
    for said in (
        "Provisional charge 60.00 EUR Cells · PI: B Test (ben)",
        "The job records span 7.3% of the month, from 2024-02-01 00:00 to 2024-02-03 03:00.",
        "ben B Test 1 8.00 2.00 36.00 ana 1 12.00 0.00 24.00 Total 2 20.00 2.00 60.00",
        "Rate 1: Queue gpu Core-hours 8.00 0.5 1.5 6.00 GPU-hours 2.00 10 1.5 30.00",
        "Rate 4: Queue cpu Core-hours 12.00 2 1 24.00 Total 60.00",
        "100.00 68.00 32.00",
    ):
        assert said in bio
    assert "unpriced" not in bio and "geo" not in bio
    assert "viz No rate matches 1 16.00" in geo and "cy 1 16.00 0.00 unpriced" in geo
    runs = csv.DictReader(files["statement-2024-02-geo.csv"].decode().splitlines())
    assert [(run["id"], run["rate"], run["billed"], run["unpriced"]) for run in runs] == [
        ("3", "3", "3.0", ""),
        ("3", "4", "4.0", ""),
        ("4", "", "", "No rate matches"),
    ]
    sheets = sheets_of(out / "charges-2024-02.xlsx")
    assert list(sheets) == ["Accounts", "Users", "Rates applied", "Balances", "Unpriced", "About"]
    header, *rows = sheets["Accounts"]
    accounts = [dict(zip(header, row, strict=True)) for row in rows if any(row)]
    assert [(row["account"], row["college"], row["fund"], row["billed"]) for row in accounts] == [
        ("bio", "sci", "F-1", 60),
        ("geo", "unassigned", "unassigned", 7),
        ("Total", None, None, 67),
    ]


def test_thirds_add_up_and_a_whole_month_says_so(tmp_path):
    days = ["01-31", *(f"02-{day:02}" for day in range(1, 30)), "03-01"]
    rows = [
        f"{n}|u{n % 3}|{'bio' if n in (1, 2, 3) else 'geo'}|cpu||COMPLETED"
        f"|2024-{day}T10:00:00|2024-{day}T10:20:00|cpu=1,node=1"
        for n, day in enumerate(days)
    ]
    config = centre(tmp_path, *rows, settings="[[rates]]\ncore_hour = 1")
    bio = text_of(issue(config, tmp_path / "a")["statement-2024-02-bio.html"])
    assert "u0 1 0.33 0.34 u1 1 0.33 0.33 u2 1 0.33 0.33 Total 3 1.00 1.00" in bio
    assert "The job records span the whole month" in bio and "Provisional" not in bio
    bill = charges(config)
    assert (bill["month"], bill["complete"], bill["total"]["billed"]) == ("2024-02", True, 9.67)

    # Later months' records leave it as it is, and a missing day does not.
    before = issue(config, tmp_path / "a")
    centre(
        tmp_path,
        *rows,
        LATE.replace("6|", "99|").replace("-02-", "-04-"),
        settings="[[rates]]\ncore_hour = 1",
    )
    assert issue(config, tmp_path / "a") == before
    centre(tmp_path, *rows[:9], *rows[10:], settings="[[rates]]\ncore_hour = 1")
    assert charges(config)["notes"] == [
        "No job ended on 1 of the 29 days on record, so records may be missing."
    ]


def test_the_same_logs_give_the_same_bytes(tmp_path):
    settings = RATES + grant("bio", "charge = 100")
    first = issue(centre(tmp_path / "a", settings=settings), tmp_path / "x")
    time.sleep(1.1)  # a workbook's date of creation is to the second
    config = centre(tmp_path / "b", *reversed(ROWS), settings=settings)
    assert issue(config, tmp_path / "y") == issue(config, tmp_path / "x") == first


def test_late_records_give_a_revision_and_the_earlier_one_is_kept(tmp_path):
    out, bio, geo = tmp_path / "out", "statement-2024-02-bio", "statement-2024-02-geo"
    first = issue(centre(tmp_path), out)
    config = centre(tmp_path, *ROWS, LATE)
    second = issue(config, out)
    for end in ("html", "csv"):
        assert second[f"earlier/{bio}.1.{end}"] == first[f"{bio}.{end}"]
    assert second["earlier/charges-2024-02.1.xlsx"] == first["charges-2024-02.xlsx"]
    assert second[f"{geo}.html"] == first[f"{geo}.html"] and len(second) == len(first) + 3
    assert (
        "What changed since revision 1 The charge was 60.00 EUR, and is now 70.00 EUR: 10.00 EUR "
        "more. The charge for cy was 0.00 EUR, and is now 10.00 EUR. 1 run added: 6. How complete"
    ) in text_of(second[f"{bio}.html"])
    assert sheets_of(out / "charges-2024-02.xlsx")["Changes"][1][:5] == ("bio", 2, 60, 70, 10)
    assert issue(config, out) == second

    # All of one account's runs turn out to be another's, whose list someone has edited.
    (out / f"{geo}.csv").write_text("my notes")
    moved = (row.replace("|bio|", "|geo|") for row in (*ROWS, LATE))
    third = issue(centre(tmp_path, *moved), out)
    said = text_of(third[f"{bio}.html"])
    assert "Revision 3" in said and "is now 0.00 EUR" in said and "3 runs removed: 1, 6, 2." in said
    assert third[f"earlier/{bio}.2.html"] == second[f"{bio}.html"]
    assert third[f"earlier/{geo}.1.csv"] == b"my notes"
    assert "missing or was edited" in text_of(third[f"{geo}.html"])


def test_names_stay_text(tmp_path):
    names = ["../up", "a/b", "a b", "BIO", "bio", "..", "=1+1", "</script><b>x", "é" * 200, ""]
    rows = (LATE.replace("6|cy|bio", f"{n}|{name}|{name}") for n, name in enumerate(names))
    config, out = centre(tmp_path / "site", *rows), tmp_path / "deep" / "out"
    files = issue(config, out)
    assert len({name.lower() for name in files}) == 2 * len(names) + 1
    assert all(re.fullmatch(r"\w[\w.~-]{1,90}", name, re.ASCII) for name in files)
    assert [each.name for each in out.parent.iterdir()] == ["out"]
    for name, content in files.items():
        assert b"<b>x" not in content or name.endswith(".csv")
        assert b",=1+1" not in content
    cells = [
        cell for row in openpyxl.load_workbook(out / "charges-2024-02.xlsx").active for cell in row
    ]
    assert [cell.data_type for cell in cells if cell.value == "=1+1"] == ["s"]
    assert issue(config, out) == files


def test_anonymized(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTERUSE_ANONYMIZE_KEY", "k" * 32)
    write(tmp_path / "g.csv", "account,charge,from,to", "zebedee,100,2024-01-01,2024-12-31")
    settings = RATES.replace("[charging]", '[charging]\nallocations = "g.csv"')
    rows = (re.sub("ana|ben|cy|bio", "zebedee", row) for row in ROWS)
    files = issue(
        centre(tmp_path, *rows, settings=settings, top="anonymize = true"), tmp_path / "x"
    )
    sheets = sheets_of(tmp_path / "x" / "charges-2024-02.xlsx")
    assert "zebedee" not in repr((files, sheets))
    assert dict(zip(*sheets["Balances"], strict=True))["left"] == 100 - 68


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--month", "2024-05"), "no job records in 2024-05; they run from 2024-01 to 2024-02"),
        (("--month", "February"), "is no month"),
        (("-o", "c.toml"), "-o must name a folder"),
        (("-o", "logs/out"), "is among the logs"),
        (("--json", "--csv"), "cannot be combined"),
    ],
)
def test_refusals(tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    code, out, err = cli("charges", "--config", centre(tmp_path), *flags)
    assert (code, out) == (2, "") and message in err


def test_the_table_and_the_csv(tmp_path):
    flags = "charges", "--config", centre(tmp_path), "--month", "2024-02"
    printed = [" ".join(line.split()) for line in cli(*flags).out.splitlines()]
    assert printed[3:6] == ["bio 2 20 2 60.00 0", "geo 2 19 0 7.00 1", "Total 4 39 2 67.00 1"]
    assert printed[-1].startswith("4 geo cy viz") and printed[-1].endswith("No rate matches")
    rows = csv.DictReader(cli(*flags, "--csv").out.splitlines())
    assert [(row["account"], float(row["billed"])) for row in rows] == [("bio", 60), ("geo", 7)]
