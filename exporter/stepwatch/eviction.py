"""Chooses the run that gives way to a new one when there are as many as limits.runs allows.

A run that is over goes first. Then a live run may take the place of the oldest of whoever has far more than its owner.
"""

from collections import defaultdict, deque
from collections.abc import Iterable

from stepwatch.candidate import RunCandidate

VALID_SECONDS = 1.0  # for which one order is used, since thousands of new runs may each ask for room at once


class EvictionOrder:
    def __init__(self, shown: Iterable[RunCandidate], now: float) -> None:
        self._made_at = now
        self._over: deque[RunCandidate] = deque()  # oldest first, as below
        self._live: defaultdict[str, deque[RunCandidate]] = defaultdict(deque)  # by owner
        for candidate in sorted(shown, key=lambda candidate: candidate.run.written_at):
            (self._over if candidate.run.is_over else self._live[_owner(candidate)]).append(candidate)

    def is_outdated(self, now: float) -> bool:
        return now >= self._made_at + VALID_SECONDS

    def make_room_for(self, newcomer: RunCandidate, now: float) -> RunCandidate | None:
        """The run to drop, if the newcomer has the better claim."""
        run = newcomer.run
        is_live = not run.has_finished and now - run.written_at < run.silence_limit
        while self._over and not (self._over[0].is_shown and self._over[0].run.is_over):
            self._over.popleft()
        if self._over and (is_live or self._over[0].run.written_at <= run.written_at):
            return self._over.popleft()
        most, own = max(self._live.values(), key=len, default=deque()), self._live[_owner(newcomer)]
        while is_live and len(most) > len(own) + 1:
            if (oldest := most.popleft()).is_shown:
                own.append(newcomer)
                return oldest
        return None


def _owner(candidate: RunCandidate) -> str:
    return candidate.run.main_log.file.owner
