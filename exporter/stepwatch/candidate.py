"""A group of files that is a run, or may yet become one, and how far they have been read."""

from collections import defaultdict
from collections.abc import Sequence

from stepwatch.restart.catch_up import CatchUp
from stepwatch.restart.position import ReadPosition
from stepwatch.run_analyzer import RunAnalyzer
from stepwatch.runs.facts import RunFacts


class RunCandidate:
    def __init__(self, key: str, analyzer: RunAnalyzer, now: float) -> None:
        self.key, self.analyzer = key, analyzer
        self.preview: RunAnalyzer | None = None  # of the end of a long log, until its history has been read
        self.is_table = True  # until it has a text log
        self.behind: set[str] = set()  # paths that have more waiting to be read
        self.deleted: set[str] = set()
        self.positions: defaultdict[str, ReadPosition] = defaultdict(ReadPosition)  # by path
        self.catch_up: CatchUp | None = None  # while its files are read up to where an earlier daemon saved it
        self.has_saved_run = False  # one was found that may be this run
        self.restored_from: float | None = None  # when the state was saved that it was restored to
        self.earlier_names: Sequence[str] = ()  # that it was saved under; they differ from its name after a move
        self.is_history_recent = False  # what is unread was written while the daemon was briefly down
        self.touched_at = now
        self.tick_at = now
        self.is_shown = False
        self.is_named = False  # to `check`
        self.copy_of: RunCandidate | None = None
        self.compared_losses = 0  # how many it had when it was last compared with the logs near it

    @property
    def current(self) -> RunAnalyzer:
        return self.preview or self.analyzer

    @property
    def run(self) -> RunFacts:
        return self.current.run

    @property
    def is_restored(self) -> bool:
        return self.restored_from is not None

    @property
    def is_behind(self) -> bool:
        return bool(self.behind or self.catch_up)

    @property
    def is_run(self) -> bool:
        return self.is_shown or self.is_named or self.run.is_training or self.analyzer.run.is_training
