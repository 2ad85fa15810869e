"""Finds, among the signs around a restart, where one attempt ended and the next began."""

from collections.abc import Sequence
from itertools import pairwise

from stepwatch.time_use.books import Ending
from stepwatch.time_use.division import Dated
from stepwatch.time_use.moments import Moment, seconds_between
from stepwatch.time_use.signs import DEATHS, STARTS, Sign

# The least seconds of silence that show a restart where no error does:
LEAST_SILENCE = 10.0  # before the run's first line comes again, or before a step that goes back without a word
LEAST_IN_START_UP = 300.0  # the same before any step, since one rank may print that line long after another
LEAST_FROM_SCRATCH = 60.0  # before a start from the first step; sooner, it may be the next trial after an early stop


def first_relaunch(signs: Sequence[Sign], since: Moment, has_stepped: bool) -> int | None:
    """The index of the first sign that shows the program to have been started again."""
    has_died, latest, silence = False, 0.0, 0.0
    for index, sign in enumerate(signs):
        has_died |= sign.kind in DEATHS
        if (at := seconds_between(since, sign.moment)) is None:
            continue
        silence, latest = 0.0 if sign.use else max(silence, at - latest), max(at, latest)
        is_launch = sign.kind == "launch" or (sign.kind == "resume" and has_stepped)
        if is_launch and silence >= (LEAST_SILENCE if has_died or has_stepped else LEAST_IN_START_UP):
            return index
    return None


def longest_silence(dated: Sequence[Dated]) -> tuple[float, float, int]:
    """When one attempt gave its last sign of life, when the next gave its first, and the index of that sign.

    The last sign is the restart. The downtime is the longest silence after the old attempt's death or last pause, and
    before the new one's start-up shows. If no sign of the new attempt is dated, the index is past the end.
    """
    kinds = [sign.kind for _, sign in dated]
    death = max((i for i, kind in enumerate(kinds) if kind in DEATHS), default=-1)
    starts = [i for i, kind in enumerate(kinds) if i > death and kind in STARTS]
    start = max((i for i in starts if kinds[i] == "launch"), default=starts[0])
    old = max((i for i, (_, sign) in enumerate(dated[:start]) if sign.use or sign.kind == "stall"), default=-1)
    times = [(0.0, -1), *((at, i) for i, (at, _) in enumerate(dated) if at is not None)]
    silences = [(one, other) for one, other in pairwise(times) if other[1] > max(death, old) and one[1] < start]
    if not silences:
        return times[-1][0], times[-1][0], len(dated)
    (ended, _), (began, first) = max(silences, key=lambda pair: pair[1][0] - pair[0][0])
    return ended, began, first


def judge_ending(ending: Ending, signs: Sequence[Sign], down_seconds: float) -> Ending:
    """Corrects how an attempt seems to have ended by what lies between it and the next."""
    if ending == "finished":
        return ending
    if any(sign.kind in DEATHS for sign in signs):
        return "died"
    has_started = any(sign.kind in STARTS and sign.kind != "restart" for sign in signs)
    if ending != "died" and down_seconds < LEAST_SILENCE and not has_started:
        return "none"
    return "unclear" if ending == "unfinished" and down_seconds < LEAST_FROM_SCRATCH else ending
