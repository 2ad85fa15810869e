"""Pairs each JSON or CSV log with the text log whose steps it repeats, without comparing every log with every other."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath

from stepwatch.candidate import RunCandidate
from stepwatch.runs.copies import have_same_losses
from stepwatch.runs.naming import live_name
from stepwatch.runs.run import FIRST_LOSSES

# A log is compared with its neighbours again when it has this many times the losses, so the work stays small.
COMPARE_AGAIN = 1.5
NEAR_FOLDERS = 4  # a table can be the copy of a log in this many of its enclosing folders, counting its own
FEW = 16  # logs in one place; among more, a text log stops at its first table, and any other has to find it

# Where a log is listed: whether it is a table, and its stem or a folder.
Place = tuple[bool, str | PurePosixPath]


class CopyFinder:
    def __init__(self) -> None:
        # Each place's logs in the order in which they came, which in a sweep is that of their partners.
        self._logs: defaultdict[Place, dict[RunCandidate, None]] = defaultdict(dict)
        self._places: dict[RunCandidate, list[Place]] = {}

    def pairs_with(self, candidate: RunCandidate) -> list[tuple[RunCandidate, RunCandidate]]:
        """The new pairs of a table and its text log that this candidate is in. Call it as the candidate grows."""
        run, compared = candidate.run, candidate.compared_losses
        known = len(run.first_losses) or min(run.records, 1)
        is_due = known != compared and known >= min(COMPARE_AGAIN * compared, FIRST_LOSSES)
        if candidate.copy_of or not (is_due or candidate not in self._places):
            return []
        candidate.compared_losses = known
        self._list(candidate)
        if candidate.is_table:
            text = next(self._partners(candidate), None)
            pairs = [(candidate, text)] if text else []
        else:
            pairs = [(table, candidate) for table in dict.fromkeys(self._partners(candidate))]
        for table, text in pairs:
            self.forget(table)
            self._list(text)  # behind the logs that still wait for their tables
        return pairs

    def forget(self, candidate: RunCandidate) -> None:
        for place in self._places.pop(candidate, ()):
            del self._logs[place][candidate]
            if not self._logs[place]:
                del self._logs[place]

    def _list(self, candidate: RunCandidate) -> None:
        self.forget(candidate)
        file, is_table = candidate.run.main_log.file, candidate.is_table
        stem = file.key.removesuffix(PurePosixPath(live_name(file.path)).suffix) if is_table else file.key
        folders = PurePosixPath(file.path).parents[: NEAR_FOLDERS if is_table else 1]
        self._places[candidate] = [(is_table, stem), *((is_table, folder) for folder in folders)]
        for place in self._places[candidate]:
            self._logs[place][candidate] = None

    def _partners(self, candidate: RunCandidate) -> Iterator[RunCandidate]:
        for is_table, where in self._places[candidate]:
            others = self._logs.get((not is_table, where), {})
            for other in others:
                table, text = (candidate, other) if is_table else (other, candidate)
                is_same_stem = isinstance(where, str)
                if table.is_table and (table.run.records if is_same_stem else have_same_losses(table.run, text.run)):
                    yield other
                    if len(others) > FEW:
                        break
