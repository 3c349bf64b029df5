"""The server's Sites, and the only way to them: as one visitor may see them."""

from dataclasses import dataclass

from clusteruse.dataset import Dataset
from clusteruse.memo import Memo
from clusteruse.settings import Settings
from clusteruse.site import Site
from clusteruse.web.service.access import Visitor

_sites = Memo()  # a server's one global: every viewer of some logs must find the same Site


def _shared(settings: Settings) -> Site:
    return _sites(settings, lambda: Site(settings))


@dataclass(frozen=True)
class SiteView:
    """It holds no data, so a callback may keep it."""

    settings: Settings
    visitor: Visitor
    others: tuple[Settings, ...] = ()  # the other named clusters

    @property
    def sees_all(self) -> bool:
        return self.settings.sign_in.staff is None or self.visitor.is_staff

    def current(self, wait: float = 0.0) -> Dataset | None:
        """The latest data, None until there is any."""
        dataset, login = _shared(self.settings).current(wait), self.visitor.login
        if dataset is None or self.sees_all:
            return dataset
        if login is None:
            return dataset.for_viewer(None)
        # An account's balance is spent on every cluster, also on one that they have not used.
        elsewhere = filter(None, (_shared(each).current() for each in self.others))
        accounts = (account for each in elsewhere for account in each.accounts_of(login))
        return dataset.for_viewer(login, frozenset(accounts))

    @property
    def fault(self) -> str | None:
        """Why the last refresh failed."""
        fault = _shared(self.settings).fault
        return fault if self.sees_all or fault is None else "staff can see why"

    @property
    def is_stuck(self) -> bool:
        return _shared(self.settings).is_stuck

    @property
    def progress(self) -> float:
        return _shared(self.settings).progress

    @property
    def missing(self) -> str | None:
        """Which of the paths cannot be read, or have gone."""
        if (whole := _shared(self.settings).current()) is None:
            return None
        faults = [f"{item.root}: {item.fault}" for item in whole.listings if item.fault]
        faults += [f"{root} has gone, or is empty" for root in whole.vanished]
        return ("; ".join(faults) if self.sees_all else "some logs are missing") if faults else None


def view_of(own: Settings, visitor: Visitor, every: Settings) -> SiteView:
    """`every` has all the named clusters, of which `own` is one."""
    return SiteView(own, visitor, tuple(each for each in every.each_store if each != own))
