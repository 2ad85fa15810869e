"""What is asked of a list of runs, and which part of it one page shows."""

from collections.abc import Mapping
from math import ceil
from typing import NamedTuple

from stepwatch.past_runs.filters import MAX_DIGITS, time_in
from stepwatch.text.quoting import printable

ROWS_PER_PAGE = 25
MAX_QUERY = 200  # characters; it bounds the work of filtering

# The choices of the two filters on past runs, by their values in the address.
ENDINGS = {"finished": "Finished", "failed": "Failed", "stopped": "Stopped", "unknown": "No ending"}
AGES = {"1h": "Last hour", "24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days"}


class ListQuery(NamedTuple):
    """The fields are named as in the address. A run's link carries them on, so that its page can lead back."""

    q: str = ""
    state: str = ""
    since: str = ""
    page: int = 1

    @classmethod
    def parse(cls, parameters: Mapping[str, str]) -> "ListQuery":
        """A value that is none of the choices is left out."""
        state, since = parameters.get("state", ""), parameters.get("since", "")
        return cls(
            q=printable(parameters.get("q", "")[:MAX_QUERY]).strip(),
            state=state if state in ENDINGS else "",
            since=since if since in AGES else "",
            page=whole_number(parameters.get("page", "")) or 1,
        )

    @property
    def is_filtered(self) -> bool:
        return bool(self.q or self.state or self.since)

    def earliest_end(self, now: float) -> float | None:
        return time_in(self.since, now) if self.since else None

    def parameters(self, **changes: object) -> dict[str, object]:
        """Those that differ from their defaults."""
        values = self._asdict() | changes
        return {name: value for name, value in values.items() if value != self._field_defaults.get(name)}


class Page(NamedTuple):
    number: int
    last: int  # the number of the last page
    start: int  # the index of its first run
    stop: int  # and of the first that follows it
    total: int  # of the runs on all pages


def page_of(number: int, total: int, rows: int = ROWS_PER_PAGE, cards: int = 0) -> Page:
    """The page with this number, or the nearest that exists. The first holds `cards` runs besides its rows."""
    last = max(ceil((total - cards) / rows), 1)
    number = min(max(number, 1), last)
    start = 0 if number == 1 else cards + (number - 1) * rows
    return Page(number, last, start, min(cards + number * rows, total), total)


def whole_number(text: str) -> int | None:
    return int(text[:MAX_DIGITS]) if text.isdecimal() else None
