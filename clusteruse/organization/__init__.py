"""Who is who: people, the tree of accounts, and the place of each run in that tree."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from clusteruse.memo import Memo

UNASSIGNED = "unassigned"
ROOT = "root"  # Slurm's name for the top of the tree, which is no level
_ACCOUNT, _GROUP = pl.col("account"), pl.col("group")


class Person(NamedTuple):
    name: str | None = None
    email: str | None = None
    extras: Mapping[str, str] = {}  # the other columns of its row


class Account(NamedTuple):
    """An account, or a department or the like that stands above some."""

    name: str | None = None
    parent: str | None = None
    pis: tuple[str, ...] = ()  # logins
    extras: Mapping[str, str] = {}
    is_listed: bool = False  # in the table of accounts, and not only by Slurm or Open XDMoD


class Place(NamedTuple):
    """Where a run belongs."""

    path: tuple[str, ...]  # from the top of the tree
    pi: str | None = None
    extras: Mapping[str, str] = {}


@dataclass(frozen=True, eq=False)
class Organization:
    people: Mapping[str, Person] = field(default_factory=dict)
    accounts: Mapping[str, Account] = field(default_factory=dict)  # a tree, without loops
    groups: Mapping[str, str] = field(default_factory=dict)  # Open XDMoD's: the unit of each
    # A site may have Open XDMoD take accounts for groups. With pseudonyms, the two are unlike.
    accounts_as_groups: Mapping[str, str] = field(default_factory=dict)
    levels: Mapping[str, str] = field(default_factory=dict)  # labels by key, from the top
    # The headings of the files' other columns, by key.
    account_columns: Mapping[str, str] = field(default_factory=dict)
    people_columns: Mapping[str, str] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()  # on doubtful lines of the files
    root: str = ROOT
    elsewhere: str = UNASSIGNED  # the group of the runs that it does not place
    known_places: Mapping[str, Place] | None = None  # where `accounts` is only a part of the tree
    memo: Memo = field(default_factory=Memo, init=False)

    def name_of(self, kind: str, key: str | None) -> str | None:
        """The real name of a `user` or `pi`, or else of an account at any level."""
        known = (self.people if kind in ("user", "pi") else self.accounts).get(key or "")
        return known.name if known else None

    def pi_of(self, account: str) -> str | None:
        """Its own, or else that of the nearest account above it that has one."""
        return self.place_of(account).pi

    def parents_of(self, account: str) -> list[str]:
        """From the top of the tree."""
        return [each for each in self._upwards(account) if each not in (account, self.root)][::-1]

    def with_children(self, *accounts: str) -> list[str]:
        found, seen = list(dict.fromkeys(accounts)), set(accounts)
        for account in found:
            found += [child for child in self._children.get(account, ()) if child not in seen]
            seen.update(self._children.get(account, ()))
        return found

    def led_by(self, login: str) -> list[str]:
        """The accounts that name this PI, with all that lie below them."""
        return self.with_children(*(key for key, a in self.accounts.items() if login in a.pis))

    @property
    def parents(self) -> list[str]:
        """The accounts that have others, or groups, below them."""
        above = {*self._children, *self.groups.values()}
        return sorted(above - {self.root})

    @cached_property
    def depth(self) -> int:
        """How many levels stand above the runs' own accounts and groups."""
        above = (len(self.parents_of(key)) for key in self.accounts)
        return max([0, *above, *(len(self.place_of(unit).path) for unit in self.groups.values())])

    def under(self, accounts: Collection[str]) -> pl.Expr:
        """Whether a run is of one of these accounts, or of one below them."""
        below = self.with_children(*accounts)
        # A comparison is quicker than a lookup.
        test = _ACCOUNT.eq(below[0]) if len(below) == 1 else _ACCOUNT.is_in(below)
        if set(below).isdisjoint(self.groups.values()):
            return test
        inside = self._of_place(lambda place: not set(accounts).isdisjoint(place.path), pl.Boolean)
        return test.fill_null(False) | inside.fill_null(False)

    def placed(self, value: Callable[[Place], str | None]) -> pl.Expr:
        """What a run's place gives."""
        found = self._of_place(lambda place: value(place) or self.elsewhere, pl.Categorical)
        return found.fill_null(self.elsewhere)

    @property
    def nowhere(self) -> pl.Expr:
        return looked_up(_ACCOUNT, {}, pl.Categorical).fill_null(self.elsewhere)

    def of_user(self, column: str) -> pl.Expr:
        values = {k: p.extras[column] for k, p in self.people.items() if column in p.extras}
        return looked_up(pl.col("user"), values, pl.Categorical).fill_null(self.elsewhere)

    def _of_place(self, value: Callable[[Place], object], dtype: Any) -> pl.Expr:
        return pl.coalesce(
            looked_up(column, {key: value(place) for key, place in places.items()}, dtype)
            for column, places in self._places
        )

    @cached_property
    def _places(self) -> list[tuple[pl.Expr, dict[str, Place]]]:
        """The columns to look a run up by, in order. The table of accounts comes first."""
        places = {key: self.place_of(key) for key in self.accounts}
        if not self.groups:
            return [(_ACCOUNT, places)]
        # To Open XDMoD, a group stands for its PI.
        groups = {key: places[unit]._replace(pi=key) for key, unit in self.groups.items()}
        alike = {key: groups[group] for key, group in self.accounts_as_groups.items()}
        named = {key: places[key] for key, each in self.accounts.items() if each.is_listed}
        return [(_ACCOUNT, named), (_GROUP, groups), (_ACCOUNT, places | alike)]

    def place_of(self, account: str) -> Place:
        if self.known_places is not None:
            return self.known_places.get(account, Place(()))
        upwards = [self.accounts[key] for key in self._upwards(account) if key in self.accounts]
        return Place(
            (*self.parents_of(account), *[account] * (account != self.root)),
            next((each.pis[0] for each in upwards if each.pis), None),
            {key: value for each in reversed(upwards) for key, value in each.extras.items()},
        )

    def _upwards(self, account: str | None) -> Iterator[str]:
        while account is not None:
            yield account
            account = self.accounts[account].parent if account in self.accounts else None

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        children: dict[str, list[str]] = {}
        for key, account in self.accounts.items():
            if account.parent:
                children.setdefault(account.parent, []).append(key)
        return children


def looked_up(column: pl.Expr, values: Mapping[str, object], dtype: Any) -> pl.Expr:
    """What a column of labels maps to; null for a label that has no value."""
    if not values:
        return pl.when(column.is_null() & False).then(pl.lit(None, dtype))
    old, new = pl.Series(list(values), dtype=pl.Categorical), pl.Series(list(values.values()))
    return column.replace_strict(old, new.cast(dtype), default=None)
