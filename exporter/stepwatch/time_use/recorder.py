"""Measures the gaps between a run's reports and across its restarts, and hands them to the books."""

from itertools import zip_longest
from typing import Any

from stepwatch.time_use import gaps
from stepwatch.time_use.books import Books, Ending, Gap, Place
from stepwatch.time_use.gaps import Limits, Piece, Placed
from stepwatch.time_use.ledger import STEP_USES
from stepwatch.time_use.moments import Moment, seconds_between
from stepwatch.time_use.signs import Sign, add_sign

HELD_GAPS = 2  # a gap is entered once the one after it is complete


class Recorder:
    def __init__(self) -> None:
        self.books = Books()
        self.held: list[Gap] = []
        self.since: Moment | None = None  # where the open gap begins: at a report, or at an attempt's first sign
        self.signs: list[Sign] = []  # in the open gap
        self.place = Place(attempt=1)
        self.stride = 1  # the steps in the last gap
        self.has_stepped = False  # in this attempt
        self.is_opaque = False  # the open gap holds a restart that nothing dates
        self.started_at: float | None = None

    def add_sign(self, sign: Sign) -> None:
        add_sign(self.signs, sign)

    def add_report(self, moment: Moment, gap: Gap, limits: Limits) -> None:
        """Closes the open gap. `gap` has all that the report tells of it, but for its length and its signs."""
        if self.since is None and not self.has_stepped:
            self._begin_at(moment)
        seconds = max(seconds_between(self.since, moment) or 0.0, 0.0) if self.since else 0.0
        signs = tuple(gaps.place(self.signs, self.since, moment, seconds))
        opens_attempt = not (self.has_stepped or self.is_opaque)
        gap = gap._replace(seconds=seconds, signs=signs, opens_attempt=opens_attempt, is_opaque=self.is_opaque)
        if self.since is None:  # the steps so far were not timed, so the account begins here
            self.started_at = moment.stamped_at or moment.arrived_at
        elif self.held and not seconds and self.has_stepped:
            self._add_to_last_gap(gap)
        else:
            self.held.append(gap)
            self._enter_held(keep=0 if self.books.is_usual(gap) else HELD_GAPS, limits=limits)
        self.since, self.signs, self.place, self.stride = moment, [], gap.place, gap.steps or self.stride
        self.has_stepped, self.is_opaque = True, False

    def restart(self, attempt: int, moment: Moment, limits: Limits, ending: Ending) -> None:
        """Ends the attempt. The next had begun by `moment`."""
        books = self.books
        self.signs.append(Sign(moment, "restart"))
        if self.since is None and not self.has_stepped and (last := _last_timed(self.signs)):
            self._begin_at(last)
        self._enter_held(keep=0, limits=limits)
        seconds = gaps.seconds_until_last(self.since, self.signs) if self.since else 0.0
        placed = gaps.place(self.signs, self.since, None, seconds)
        ended, began, first = gaps.downtime_in(placed)
        self._enter_open(books, placed[:first], ended, limits, has_steps_left=ending != "finished")
        books.end_attempt(ending if self.has_stepped else None, down_seconds=began - ended)
        self.place = self.place._replace(attempt=attempt)
        books.enter([("down", began - ended)], self.place)
        self.signs = [Sign(sign.moment) if sign.kind == "restart" else sign for sign in self.signs[first:]]
        self._resume_at(self.signs[0].moment if self.signs else None)

    def count_anew(self, limits: Limits, were_steps: bool) -> None:
        """Another counter is followed from here on. The one before may have only prepared the data."""
        self._enter_held(keep=0, limits=limits)
        books = self.books
        if not were_steps:
            books.ledger.move(books.ledger.wall_seconds, [*STEP_USES, "other"], "startup", self.place.attempt)
        books.kept, self.has_stepped = (), False
        books.end_attempt(None, down_seconds=0.0)

    def close(
        self, books: Books, limits: Limits, has_steps_left: bool, later: list[Sign], written_at: float | None
    ) -> tuple[Books, float | None, float]:
        """Enters all that is still open in a copy of the books, with some `later` signs.

        Returns the copy, when the account begins, and how much of the open gap is not known yet. `written_at` stands in
        for the last report's arrival.
        """
        since, started_at, signs = self.since, self.started_at, self.signs + later
        for gap, following in zip_longest(self.held, self.held[1:]):
            books.enter_gap(gap, following, limits)
        if since is None and not self.has_stepped and (end := _last_timed(signs)):
            since = _earlier(end, gaps.seconds_since_first(signs, end))
            started_at = since.stamped_at or since.arrived_at
        unknown = books.ledger.seconds.get("other", 0.0)
        if since and signs:
            since = since if since.arrived_at else since._replace(arrived_at=written_at)
            seconds = gaps.seconds_until_last(since, signs)
            self._enter_open(books, gaps.place(signs, since, None, seconds), seconds, limits, has_steps_left)
        books.enter_slowdown()
        return books, started_at, books.ledger.seconds.get("other", 0.0) - unknown

    def save(self) -> dict[str, Any]:
        held = [gap._asdict() | {"signs": [(at, sign.save()) for at, sign in gap.signs]} for gap in self.held]
        plain = {name: getattr(self, name) for name in ("place", "stride", "has_stepped", "is_opaque", "started_at")}
        signs, since = [sign.save() for sign in self.signs], self.since and self.since._asdict()
        return {"books": self.books.save(), "held": held, "since": since, "signs": signs, **plain}

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> "Recorder":
        recorder = cls()
        vars(recorder).update(saved)
        recorder.books, recorder.place = Books.from_saved(saved["books"]), Place(*saved["place"])
        recorder.since = saved["since"] and Moment(**saved["since"])
        recorder.signs = [Sign.from_saved(sign) for sign in saved["signs"]]
        recorder.held = [_gap_from_saved(gap) for gap in saved["held"]]
        return recorder

    def _begin_at(self, end: Moment) -> None:
        """Opens the account at the first sign of life before this moment."""
        if end.stamped_at or end.arrived_at:
            self.since = _earlier(end, gaps.seconds_since_first(self.signs, end))
            self.started_at = self.since.stamped_at or self.since.arrived_at
        else:
            self.since = Moment(elapsed=0.0)

    def _resume_at(self, first: Moment | None) -> None:
        has_only_bar = self.since is not None and not (self.since.stamped_at or self.since.arrived_at)
        self.is_opaque = not (first or has_only_bar or self.since is None)
        self.since, self.has_stepped = Moment(elapsed=0.0) if has_only_bar else first or self.since, False

    def _add_to_last_gap(self, gap: Gap) -> None:
        last = self.held[-1]
        signs = (*last.signs, *((last.seconds, sign) for _, sign in gap.signs if sign.use))[: gaps.MAX_PLACED]
        self.held[-1] = last._replace(
            steps=last.steps + gap.steps, place=gap.place, signs=signs, reports=last.reports + 1
        )

    def _enter_held(self, keep: int, limits: Limits) -> None:
        while len(self.held) > keep:
            gap = self.held.pop(0)
            self.books.enter_gap(gap, self.held[0] if self.held else None, limits)
        if not self.held:
            self.books.enter_slowdown()
        self.books.ledger.thin()

    def _enter_open(
        self, books: Books, placed: list[Placed], seconds: float, limits: Limits, has_steps_left: bool
    ) -> None:
        pieces: list[Piece] = [("other", seconds)]
        if self.has_stepped and not self.is_opaque:
            work = (books.pace or 0.0) * self.stride if has_steps_left else 0.0
            pieces = gaps.after_last_report(placed, seconds, work, limits)
        elif not self.is_opaque:
            pieces = gaps.before_first_report(placed, seconds, 0.0, limits)
        # Steps after the last report lie beyond it, so a resume from that report throws them away.
        books.enter(pieces, self.place._replace(step=self.place.step + self.stride), books.printed_wait)
        if self.has_stepped:
            books.note_checkpoints(placed)


def _last_timed(signs: list[Sign]) -> Moment | None:
    return next((sign.moment for sign in reversed(signs) if sign.moment.is_timed), None)


def _earlier(moment: Moment, seconds: float) -> Moment:
    stamped_at, arrived_at = (at and at - seconds for at in (moment.stamped_at, moment.arrived_at))
    return Moment(stamped_at, arrived_at, None, moment.layout)


def _gap_from_saved(saved: dict[str, Any]) -> Gap:
    signs = tuple((at, Sign.from_saved(sign)) for at, sign in saved["signs"])
    return Gap(**saved)._replace(signs=signs, place=Place(*saved["place"]))
