"""Which days the next pull must ask for.

Records can reach slurmdbd late, above all just after it was down, so a day is not done with when
it has been read. It is read again until two later days have seen a whole pull.
"""

from datetime import date, timedelta

import msgspec

FIRST_RUN = timedelta(days=30)
LEAST_OVERLAP = timedelta(days=2)
_MOST_OVERLAP = timedelta(days=14)
_DAY = timedelta(days=1)


class Progress(msgspec.Struct, frozen=True):
    resume: date  # the next pull's first day
    pulled: tuple[date, ...] = ()  # the last days on which a pull went through, oldest first

    def reaching_back_to(self, day: date) -> "Progress":
        return Progress(min(self.resume, day), self.pulled)

    def after_reading(self, day: date, today: date) -> "Progress":
        # Days after today were noted while the clock was wrong.
        earlier = tuple(each for each in self.pulled if each < today)[-2:]
        unsettled = max(min([*earlier, today - LEAST_OVERLAP]), today - _MOST_OVERLAP)
        resume = max(self.resume, min(day + _DAY, unsettled))
        return Progress(resume, (*earlier, today) if day == today else self.pulled)
