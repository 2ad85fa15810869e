"""Divides the time from one report to the next among its uses, by the signs of life in between.

In the pieces that these functions return, `training` stands for all the time of steps. The ledger divides it further.
"""

from collections.abc import Sequence
from typing import NamedTuple

from stepwatch.time_use.account import Use
from stepwatch.time_use.moments import Moment, seconds_between
from stepwatch.time_use.signs import DEATHS, Sign

# Steps may take this many times as long as those before them, and this many seconds more, and still be only steps.
USUAL_RATIO, USUAL_SLACK = 1.5, 2.0
OUTSIDE_SLACK = 2.0  # seconds by which a sign between two reports may be dated before or after them
LONGEST_SILENCE = 14 * 86_400.0  # a sign that is further from the run's other lines only quotes a date
LONGEST_IN_START_UP = 3300.0  # the same before the first report, for a timestamp that is not the reports' logger's

Piece = tuple[Use, float]
Placed = tuple[float | None, Sign]  # with its seconds from the start of the gap, if those are known


class Limits(NamedTuple):
    """The least silence, in seconds, that is a stall."""

    unannounced: float
    before_timeout: float


class _Segment(NamedTuple):
    """The time from one dated sign to the next."""

    seconds: float
    uses: frozenset[Use]  # that the signs speak for
    is_stall: bool


def is_usual(seconds: float, work: float) -> bool:
    return seconds <= USUAL_RATIO * work + USUAL_SLACK


def place(signs: Sequence[Sign], start: Moment | None, end: Moment | None, seconds: float) -> list[Placed]:
    """Dates each sign from the start or, failing that, back from the end. None is dated before the one above it."""
    placed: list[Placed] = []
    latest = 0.0
    for sign in signs:
        at = seconds_between(start, sign.moment) if start else None
        if at is None and end and (left := seconds_between(sign.moment, end)) is not None:
            at = seconds - left
        if at is not None and -OUTSIDE_SLACK <= at <= seconds + OUTSIDE_SLACK:
            at = latest = min(max(at, latest), seconds)
            placed.append((at, sign))
        else:
            placed.append((None, sign))
    return placed


def seconds_until_last(start: Moment, signs: Sequence[Sign]) -> float:
    """From a report to the last sign of life after it."""
    times = (seconds_between(start, sign.moment) for sign in signs)
    return max((at for at in times if at is not None and 0 < at < LONGEST_SILENCE), default=0.0)


def seconds_since_first(signs: Sequence[Sign], end: Moment) -> float:
    """From a run's first sign of life to this moment."""
    seconds = 0.0
    for sign in reversed(signs):
        is_trusted = sign.moment.arrived_at or sign.moment.layout == end.layout
        before = seconds_between(sign.moment, end)
        if before and 0 < before - seconds < (LONGEST_SILENCE if is_trusted else LONGEST_IN_START_UP):
            seconds = before
    return seconds


def between_reports(placed: Sequence[Placed], seconds: float, work: float | None, limits: Limits) -> list[Piece]:
    """`work` is how long its steps should have taken, if that is known."""
    segments = _segments(placed, seconds, limits)
    if work is None:
        edges = [edge.seconds for edge in (segments[0], segments[-1]) if not edge.is_stall]
        work = max(edges, default=0.0)
    return _pieces(segments, work, limits, is_rest_steps=True)


def after_last_report(placed: Sequence[Placed], seconds: float, work: float, limits: Limits) -> list[Piece]:
    """`work` is the most that the steps can have taken which were never reported. They came before any pause."""
    segments = _segments(placed, seconds, limits)
    first = segments[0]
    return _pieces(segments, 0.0 if first.uses else min(work, first.seconds), limits, is_rest_steps=False)


def before_first_report(placed: Sequence[Placed], seconds: float, work: float, limits: Limits) -> list[Piece]:
    """Start-up lasts until the steps of the first report begin, or until the stacks first show steps."""
    first = next((i for i, (at, sign) in enumerate(placed) if sign.use == "training" and at is not None), len(placed))
    later = placed[first:]
    start_up = max(min(later[0][0] or 0.0, seconds - work) if later else seconds - work, 0.0)
    earlier = [(at and min(at, start_up), sign._replace(use=None)) for at, sign in placed[:first]]
    segments = _segments(earlier, start_up, limits, keeps_all=True)
    pieces: list[Piece] = [("stall" if one.is_stall else "startup", one.seconds) for one in segments]
    segments = _segments([(at and at - start_up, sign) for at, sign in later], seconds - start_up, limits)
    return pieces + _pieces(segments, work, limits, is_rest_steps=False)


def _segments(placed: Sequence[Placed], seconds: float, limits: Limits, keeps_all: bool = False) -> list[_Segment]:
    """Cuts the gap at each dated sign of a pause or a death. There is always at least one segment."""
    segments: list[_Segment] = []
    began, under_way, is_stall = 0.0, None, False
    uses: set[Use] = set()
    for at, sign in placed:
        is_stall |= sign.kind == "stall"
        if not (sign.use or sign.kind in DEATHS or keeps_all) or sign.kind == "stall":
            continue
        if sign.use and (at is None or sign.kind != "begins"):
            uses.add(sign.use)
        if sign.use:
            under_way = None if sign.kind == "ends" else sign.use
        if at is not None:
            is_stall |= sign.kind == "timeout" and at - began >= limits.before_timeout
            segments.append(_Segment(at - began, frozenset(uses), is_stall))
            under_way = under_way if sign.use else None
            began, is_stall, uses = at, False, {under_way} if under_way else set()
    return [*segments, _Segment(seconds - began, frozenset(uses), is_stall)]


def _pieces(segments: Sequence[_Segment], work: float, limits: Limits, is_rest_steps: bool) -> list[Piece]:
    """Gives the steps their time first: where no pause is under way, then after the pauses, then before them."""
    order = sorted(range(len(segments)), key=lambda i: (bool(segments[i].uses), i < len(segments) - 1, i))
    steps = dict.fromkeys(order, 0.0)
    for index in order:
        steps[index] = min(segments[index].seconds, work)
        work -= steps[index]
    pieces: list[Piece] = []
    for index, segment in enumerate(segments):
        rest = segment.seconds - steps[index]
        use = _use_of(segment, rest, limits)
        if use == "other" and not segment.uses and is_rest_steps and is_usual(segment.seconds, steps[index]):
            use = "training"
        both: list[Piece] = [("training", steps[index]), (use, rest)]
        pieces += both if index == 0 else both[::-1]
    return pieces


def _use_of(segment: _Segment, seconds: float, limits: Limits) -> Use:
    if segment.is_stall or (not segment.uses and seconds >= limits.unannounced):
        return "stall"
    return next(iter(segment.uses)) if len(segment.uses) == 1 else "other"
