"""Divides the time from one report to the next among its uses, by the signs of life in between.

In the pieces that these functions return, `training` stands for all the time of steps. The ledger divides it further.
"""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from stepwatch.time_use.account import Use
from stepwatch.time_use.moments import FILE_TIME, Moment, seconds_between
from stepwatch.time_use.signs import DEATHS, Sign

# Steps may take this many times as long as those before them, and this many seconds more, and still be only steps.
USUAL_RATIO, USUAL_SLACK = 1.25, 2.0
FAR_LONGER, FAR_LONGER_SECONDS = 5.0, 120.0  # times the longest pause of its kind, and seconds more
OUTSIDE_SLACK = 2.0  # seconds by which a sign between two reports may be dated before or after them
LONGEST_SILENCE = 14 * 86_400.0  # a sign that is further from the run's other lines only quotes a date
LONGEST_IN_START_UP = 3300.0  # the same before the first report, for a time that is not the reports' logger's

Piece = tuple[Use, float]
Dated = tuple[float | None, Sign]  # with its seconds from the start of the gap, if those are known


class Limits(NamedTuple):
    """The least silence, in seconds, that is a stall."""

    unannounced: float
    before_timeout: float
    longest_pauses: Mapping[Use, float] = MappingProxyType({})  # of each use so far


class _Segment(NamedTuple):
    """The time from one dated sign to the next."""

    seconds: float
    uses: frozenset[Use]  # that the signs speak for
    is_stall: bool
    is_enclosed: bool = False  # the signs at both of its ends name its use
    stated: frozenset[Piece] = frozenset()  # the times that its signs give for their pauses


def is_usual(seconds: float, work: float) -> bool:
    return seconds <= USUAL_RATIO * work + USUAL_SLACK


def date_signs(signs: Sequence[Sign], start: Moment | None, end: Moment | None, seconds: float) -> list[Dated]:
    """Dates each sign from the start or, failing that, back from the end. None is dated before the one above it."""
    dated: list[Dated] = []
    latest = 0.0
    for sign in signs:
        at = seconds_between(start, sign.moment) if start else None
        if at is None and end and (left := seconds_between(sign.moment, end)) is not None:
            at = seconds - left
        if at is not None and -OUTSIDE_SLACK <= at <= seconds + OUTSIDE_SLACK:
            at = latest = min(max(at, latest), seconds)
            dated.append((at, sign))
        else:
            dated.append((None, sign))
    return dated


def seconds_until_last(start: Moment, signs: Sequence[Sign]) -> float:
    """From a report to the last sign of life after it."""
    times = (seconds_between(start, sign.moment) for sign in signs)
    return max((at for at in times if at is not None and 0 < at < LONGEST_SILENCE), default=0.0)


def seconds_since_first(signs: Sequence[Sign], end: Moment) -> float:
    """From a run's first sign of life to this moment."""
    seconds = 0.0
    for sign in reversed(signs):
        is_trusted = sign.moment.layout != FILE_TIME if sign.moment.arrived_at else sign.moment.layout == end.layout
        before = seconds_between(sign.moment, end)
        if before and 0 < before - seconds < (LONGEST_SILENCE if is_trusted else LONGEST_IN_START_UP):
            seconds = before
    return seconds


def between_reports(dated: Sequence[Dated], seconds: float, work: float | None, limits: Limits) -> list[Piece]:
    """`work` is how long its steps should have taken, if that is known."""
    segments = _segments(dated, seconds, limits)
    if work is None:
        edges = [edge.seconds for edge in (segments[0], segments[-1]) if not edge.is_stall]
        work = max(edges, default=0.0)
    return _pieces(segments, work, limits, is_rest_steps=True)


def after_last_report(dated: Sequence[Dated], seconds: float, work: float, limits: Limits) -> list[Piece]:
    """`work` is the most that the steps can have taken which were never reported. They came before any pause."""
    segments = _segments(dated, seconds, limits)
    first = segments[0]
    return _pieces(segments, 0.0 if first.uses else min(work, first.seconds), limits, is_rest_steps=False)


def before_first_report(dated: Sequence[Dated], seconds: float, work: float, limits: Limits) -> list[Piece]:
    """Start-up lasts until the steps of the first report begin, or until the stacks first show steps."""
    first = next((i for i, (at, sign) in enumerate(dated) if sign.use == "training" and at is not None), len(dated))
    later = dated[first:]
    start_up = max(min(later[0][0] or 0.0, seconds - work) if later else seconds - work, 0.0)
    earlier = [(at and min(at, start_up), sign._replace(use=None)) for at, sign in dated[:first]]
    segments = _segments(earlier, start_up, limits, keeps_all=True)
    pieces: list[Piece] = [("stall" if one.is_stall else "startup", one.seconds) for one in segments]
    segments = _segments([(at and at - start_up, sign) for at, sign in later], seconds - start_up, limits)
    return pieces + _pieces(segments, work, limits, is_rest_steps=False)


def _segments(dated: Sequence[Dated], seconds: float, limits: Limits, keeps_all: bool = False) -> list[_Segment]:
    """Cuts the gap at each dated sign of a pause or a death. There is always at least one segment."""
    segments: list[_Segment] = []
    began, began_with, under_way, is_stall = 0.0, None, None, False
    uses: set[Use] = set()
    stated: set[Piece] = set()
    for at, sign in _with_first_batches_timed(dated):
        is_stall |= sign.kind == "stall"
        if not (sign.use or sign.kind in DEATHS or keeps_all) or sign.kind == "stall":
            continue
        if sign.use and (at is None or sign.kind != "begins"):
            uses.add(sign.use)
        if sign.use:
            under_way = None if sign.kind == "ends" else sign.use
            stated |= {(sign.use, sign.seconds)} if sign.seconds else set()
        if at is not None:
            is_stall |= sign.kind == "timeout" and at - began >= limits.before_timeout
            is_enclosed = sign.use is not None and sign.use == began_with and sign.kind != "begins"
            segments.append(_Segment(at - began, frozenset(uses), is_stall, is_enclosed, frozenset(stated)))
            began_with = under_way = under_way if sign.use else None
            began, is_stall, uses, stated = at, False, {under_way} if under_way else set(), set()
    return [*segments, _Segment(seconds - began, frozenset(uses), is_stall, stated=frozenset(stated))]


def _with_first_batches_timed(dated: Sequence[Dated]) -> Sequence[Dated]:
    """An evaluation's first line may come after many batches, which took as long as those after them."""
    counts = [(i, at, sign.batches) for i, (at, sign) in enumerate(dated) if at is not None and sign.batches]
    if len(counts) < 2 or counts[1][2] <= counts[0][2]:
        return dated
    (index, at, batches), (_, next_at, next_batches) = counts[:2]
    timed = dated[index][1]._replace(seconds=batches * (next_at - at) / (next_batches - batches))
    return [*dated[:index], (at, timed), *dated[index + 1 :]]


def _pieces(segments: Sequence[_Segment], work: float, limits: Limits, is_rest_steps: bool) -> list[Piece]:
    """Gives the steps their time first: where no pause is under way, then after the pauses, then before them."""
    order = sorted(range(len(segments)), key=lambda i: (bool(segments[i].uses), i < len(segments) - 1, i))
    steps = dict.fromkeys(order, 0.0)
    for index in order:
        steps[index] = min(segments[index].seconds, work)
        work -= steps[index]
    pieces: list[Piece] = []
    for index, segment in enumerate(segments):
        is_only_steps = is_rest_steps and not (segment.uses or segment.is_stall)
        if is_only_steps and is_usual(segment.seconds, steps[index]):
            steps[index] = segment.seconds
        pause = _pause_in(segment, segment.seconds - steps[index], limits)
        pieces += [("training", steps[index]), *pause] if index == 0 else [*pause, ("training", steps[index])]
    return pieces


def _pause_in(segment: _Segment, seconds: float, limits: Limits) -> list[Piece]:
    """Divides the seconds of a segment that were no steps."""
    if segment.is_stall:
        return [("stall", seconds)]
    uses, stated = segment.uses, [] if segment.is_enclosed and len(segment.uses) == 1 else sorted(segment.stated)
    if total := sum(amount for _, amount in stated):
        stated = [(use, amount * min(seconds / total, 1.0)) for use, amount in stated]
        uses, seconds = uses - {use for use, _ in stated}, max(seconds - total, 0.0)
    if len(uses) != 1:
        return [*stated, ("stall" if not uses and seconds >= limits.unannounced else "other", seconds)]
    (use,) = uses
    return [*stated, *([(use, seconds)] if segment.is_enclosed else _within_reason(use, seconds, limits))]


def _within_reason(use: Use, seconds: float, limits: Limits) -> list[Piece]:
    """Nothing dates one end of this pause, so if it is far longer than any like it, a hang may be part of it."""
    longest = limits.longest_pauses.get(use)
    if longest is None or seconds <= FAR_LONGER * longest + FAR_LONGER_SECONDS:
        return [(use, seconds)]
    # The last evaluation is often a fuller one, but a checkpoint is always the same work.
    is_stall = use == "checkpoint" and seconds >= limits.unannounced
    return [(use, longest), ("stall" if is_stall else "other", seconds - longest)]
