"""Reading the organization from its CSV files, and joining that with Slurm's tree of accounts."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from clusteruse import words
from clusteruse.organization import ROOT, Account, Organization, Person
from clusteruse.settings import OrganizationFiles, XdmodFiles
from clusteruse.sheets import Row, Sheet, key_of, read_headless, read_sheet, refuse
from logparse.accounts.reconcile import Accounts, loops_in

MOST_LEVELS = 20
_PEOPLE = {"login": "user", "username": "user", "user_name": "user", "full_name": "name"}
_PEOPLE |= {"e_mail": "email", "mail": "email", "email_address": "email"}
_ACCOUNTS = {"project": "account", "parent_account": "parent", "principal_investigator": "pi"}
_ACCOUNTS |= {"account_name": "name", "project_name": "name"}


class Listed(NamedTuple):
    """What the files say. A parent may be one that only Slurm knows, so the tree is unchecked."""

    organization: Organization
    lines: dict[str, str]  # where each account is named: its file and line


def read_files(files: OrganizationFiles) -> Listed:
    """The two plain tables hold over Open XDMoD's files. Raises InputError."""
    organization, lines = _read_xdmod(files.xdmod)
    levels = {key_of(level): words.capital(level.replace("_", " ")) for level in files.levels}
    organization = replace(organization, levels=levels)
    if files.people:
        sheet = read_sheet(Path(files.people), ["user"], _PEOPLE)
        columns = _other_columns(sheet, "user", "name", "email", "first_name", "last_name")
        people = {key: _person(row.cells, columns) for key, row in _by(sheet, "user").items()}
        people = {**organization.people, **people}
        organization = replace(organization, people=people, people_columns=columns)
    if files.accounts:
        sheet = read_sheet(Path(files.accounts), ["account"], _ACCOUNTS)
        columns, rows = (
            _other_columns(sheet, "account", "name", "parent", "pi"),
            _by(sheet, "account"),
        )
        accounts = dict(organization.accounts)
        for key, row in rows.items():
            accounts[key] = _over(_account(row.cells, columns), accounts.get(key))
            lines[key] = f"{sheet.path}, line {row.line}"
        organization = replace(organization, accounts=accounts, account_columns=columns)
    return Listed(organization, lines)


def _by(sheet: Sheet, key: str) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    faults = []
    for row in sheet.rows:
        first = rows.setdefault(name := row.cells[key], row)
        if not name:
            faults.append(sheet.at(row.line, f"the {key} is empty"))
        elif first.cells != row.cells:
            faults.append(sheet.at(row.line, f"{name!r} is on line {first.line} too, and differs"))
    refuse(faults)
    return rows


def _read_xdmod(files: XdmodFiles) -> Listed:
    """As xdmod-import-csv does, which refuses little. What it would pass over gets a remark."""
    people: dict[str, Person] = {}
    units: dict[str, Account] = {}
    groups: dict[str, str] = {}
    lines: dict[str, str] = {}
    remarks: list[str] = []

    def last_rows(sheet: Sheet) -> dict[str, Row]:
        rows: dict[str, Row] = {}
        for row in sheet.rows:
            if (old := rows.get(key := row.cells["key"])) and old.cells != row.cells:
                remarks.append(sheet.at(row.line, f"{key!r} replaces that of line {old.line}"))
            rows[key] = row
        return rows

    if files.names:
        sheet = read_headless(Path(files.names), ("key", "first_name", "last_name"), 3)
        people = {key: _person(row.cells, {}) for key, row in last_rows(sheet).items()}
    if files.hierarchy:
        sheet = read_headless(Path(files.hierarchy), ("key", "name", "parent"), 1)
        for key, (line, cells) in (rows := last_rows(sheet)).items():
            units[key] = Account(cells["name"] or None, parent := cells["parent"] or None)
            lines[key] = f"{sheet.path}, line {line}"
            if parent and parent not in rows:
                units[parent] = Account()
                remarks.append(
                    sheet.at(line, f"the parent {parent!r} has no row, so is at the top")
                )
    if files.groups:
        sheet = read_headless(Path(files.groups), ("key", "unit"), 2)
        for key, (line, cells) in last_rows(sheet).items():
            if cells["unit"] in units:
                groups[key] = cells["unit"]
            else:
                remarks.append(sheet.at(line, f"{cells['unit']!r} is not in the hierarchy"))
    alike = {group: group for group in groups}
    return Listed(Organization(people, units, groups, alike, remarks=tuple(remarks)), lines)


def _other_columns(sheet: Sheet, *known: str) -> dict[str, str]:
    return {
        key: words.capital(heading.replace("_", " "))
        for key, heading in sheet.headings.items()
        if key not in known and any(row.cells[key] for row in sheet.rows)
    }


def _person(cells: Mapping[str, str], columns: Mapping[str, str]) -> Person:
    name = cells.get("name") or f"{cells.get('first_name', '')} {cells.get('last_name', '')}"
    extras = {key: cells[key] for key in columns if cells[key]}
    return Person(name.strip() or None, cells.get("email") or None, extras)


def _account(cells: Mapping[str, str], columns: Mapping[str, str]) -> Account:
    pis = tuple(filter(None, map(str.strip, re.split("[;,]", cells.get("pi", "")))))
    extras = {key: cells[key] for key in columns if cells[key]}
    return Account(cells.get("name") or None, cells.get("parent") or None, pis, extras, True)


def _over(own: Account, other: Account | None) -> Account:
    """What one source leaves empty is taken from the other."""
    other = other or Account()
    return own._replace(name=own.name or other.name, parent=own.parent or other.parent)


def joined(listed: Listed | None, tree: Accounts | None) -> Organization:
    """A file's name and parent for an account hold over Slurm's. Raises InputError."""
    listed = listed or Listed(Organization(), {})
    slurm = {
        account: Account(description, parent)
        for account, parent, description in (
            tree.rows.select("account", "parent", "description").rows() if tree else ()
        )
    }
    accounts = dict(slurm)
    for key, own in listed.organization.accounts.items():
        accounts[key] = _over(own, slurm.get(key))
    refuse(list(_faults(accounts, listed.lines)))
    organization = replace(listed.organization, accounts=accounts)
    if organization.levels:
        return organization
    numbers = range(1, min(organization.depth, MOST_LEVELS) + 1)
    return replace(organization, levels={f"level{n}": f"Level {n}" for n in numbers})


def _faults(accounts: Mapping[str, Account], lines: Mapping[str, str]) -> Iterator[str]:
    for key, where in lines.items():
        if (parent := accounts[key].parent) and parent not in accounts and parent != ROOT:
            yield f"{where}: the parent {parent!r} of {key!r} is unknown. Give it a row of its own"
    for ring in loops_in({key: account.parent for key, account in accounts.items()}):
        first = next(key for key in ring if key in lines)  # Slurm's tree alone has no loop
        ring = ring[ring.index(first) :] + ring[: ring.index(first)]
        trail = words.listed([repr(key) for key in ring[1:]])
        yield f"{lines[first]}: a loop: {first!r} is its own parent" + f", through {trail}" * bool(
            trail
        )
