"""The simulated centre's colleges, departments and people."""

import csv
from pathlib import Path

import polars as pl

from clusteruse.demo.workload import ACCOUNTS
from clusteruse.settings import OrganizationFiles

# Each with its name and its parent.
_TREE = {
    "physical": ("Physical Sciences", ""),
    "life": ("Life Sciences", ""),
    "applied": ("Applied Sciences", ""),
    "earth": ("Earth Sciences", "physical"),
    "physics": ("Physics", "physical"),
    "molecular": ("Molecular Sciences", "physical"),
    "biology": ("Biology", "life"),
    "mechanical": ("Mechanical Engineering", "applied"),
    "climate": ("", "earth"),
    "geophysics": ("", "earth"),
    "astrophysics": ("", "physics"),
    "chemistry": ("", "molecular"),
    "materials": ("", "mechanical"),
    "engineering": ("", "mechanical"),
    "genomics": ("", "biology"),
    "neuroscience": ("", "biology"),
}


def write_organization(folder: Path, jobs: pl.DataFrame) -> OrganizationFiles:
    """The first user of each account is its PI."""
    pis = {account: f"user{number:02}" for number, account in enumerate(ACCOUNTS, start=1)}
    people, accounts = folder / "synthetic-people.csv", folder / "synthetic-accounts.csv"
    users = jobs.select(pl.col("user").cast(pl.String).unique().sort())
    users.with_columns(email=pl.col("user") + "@hpc.example").write_csv(people)
    with accounts.open("w", newline="", encoding="utf-8") as file:
        rows = ((key, name, parent, pis.get(key)) for key, (name, parent) in _TREE.items())
        csv.writer(file).writerows([("account", "name", "parent", "pi"), *rows])
    return OrganizationFiles(str(people), str(accounts), levels=("college", "department"))
