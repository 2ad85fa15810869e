"""Which groups of files are shown as runs, and under what names."""

from collections import Counter
from itertools import chain, count

from stepwatch.analyzer import RunAnalyzer
from stepwatch.errors import ErrorCounters
from stepwatch.runs.copies import is_copy
from stepwatch.runs.run import OPENING
from stepwatch.settings import Settings


class RunCandidate:
    """A group of files that is a run, or may yet become one."""

    def __init__(self, analyzer: RunAnalyzer, now: float) -> None:
        self.analyzer = analyzer
        self.preview: RunAnalyzer | None = None
        self.is_table = True  # until it has a text log
        self.behind: set[str] = set()
        self.deleted: set[str] = set()
        self.touched_at = now
        self.review_at = now
        self.is_shown = False
        self.is_named = False  # to `check`
        self.copy_of: RunCandidate | None = None
        self.compared_at = 0  # records, when it was last compared with the logs near it

    @property
    def current(self) -> RunAnalyzer:
        return self.preview or self.analyzer

    @property
    def is_run(self) -> bool:
        return self.is_shown or self.is_named or self.current.run.is_training or self.analyzer.run.is_training


class RunRegistry:
    def __init__(self, settings: Settings, error_counters: ErrorCounters) -> None:
        self.settings, self.error_counters = settings, error_counters
        self.entries: dict[str, RunCandidate] = {}
        self.tables: dict[str, RunCandidate] = {}  # those that began as JSON or CSV
        # From an earlier daemon: names by their entry's key, and baselines by name.
        self.remembered_names: dict[str, str] = {}
        self.remembered_baselines: dict[str, float] = {}
        self._names: dict[str, RunCandidate] = {}

    def admit(self, entry: RunCandidate) -> bool:
        """Give the run its name, which never changes, and a place among the runs."""
        run = entry.current.run
        if self.settings.local_only and not run.processes:
            return False
        if len(self._names) >= self.settings.limits.runs and not self._make_room(entry):
            return False
        file = entry.analyzer.run.main.file
        base = self.settings.workload or self.remembered_names.pop(file.key, file.name)
        if file.pod_uid and base in self._names and not self._succeed(self._names[base], entry):
            return False
        name = next(name for name in chain([base], (f"{base}#{n}" for n in count(2))) if name not in self._names)
        self._names[name] = entry
        for analyzer in {entry.analyzer, entry.current}:
            analyzer.rename(name)
            analyzer.remembered_baseline = self.remembered_baselines.get(name)
        entry.is_shown = True
        return True

    def _succeed(self, holder: RunCandidate, newcomer: RunCandidate) -> bool:
        """A pod that is made again under its old name is the same run's next attempt. Whether that is the newcomer."""
        earlier, later = sorted((holder, newcomer), key=lambda entry: entry.current.run.written_at)
        later.analyzer.run.come_after(earlier.current.run)
        self._hide(earlier)
        earlier.copy_of = later
        return later is newcomer

    def _make_room(self, newcomer: RunCandidate) -> bool:
        """A run that is over gives way first; then the oldest of whoever has the most, if that is far more."""
        self.error_counters.drop("runs", f"more than {self.settings.limits.runs:,} runs (limits.runs)")
        shown = {key: entry for key, entry in self.entries.items() if entry.is_shown}
        written = newcomer.current.run.written_at
        victims = [
            key for key, entry in shown.items() if entry.current.run.is_over and entry.current.run.written_at <= written
        ]
        if not victims:
            owners = Counter(entry.current.run.main.file.owner for entry in shown.values())
            (owner, most), mine = owners.most_common(1)[0], owners[newcomer.current.run.main.file.owner]
            victims = [
                key for key, entry in shown.items() if most > mine + 1 and entry.current.run.main.file.owner == owner
            ]
        if victims:
            self.remove(min(victims, key=lambda key: shown[key].current.run.written_at))
        else:
            newcomer.review_at += 60
        return bool(victims)

    def find_original(self, entry: RunCandidate) -> None:
        """Fold a JSON or CSV log into the text log whose steps it repeats."""
        run = entry.current.run
        known = len(run.opening) or min(run.records, 1)
        if entry.copy_of or known == entry.compared_at or known < min(1.5 * entry.compared_at, OPENING):
            return
        entry.compared_at, is_table = known, entry.is_table
        for other in self.entries.values() if is_table else self.tables.values():
            table, log = (entry, other) if is_table else (other, entry)
            if other.is_table == is_table or table.copy_of or not log.is_run:
                continue
            if is_copy(table.current.run, log.current.run):
                log.analyzer.run.copies += table.current.run.files
                self._hide(table)
                table.copy_of = log

    def odd_names(self) -> dict[str, str]:
        """Those that reading the logs again would not give back, since the run's main file came after another."""
        files = {name: entry.analyzer.run.main.file for name, entry in self._names.items()}
        return {file.key: name for name, file in files.items() if name != file.name}

    def _hide(self, entry: RunCandidate) -> None:
        if entry.is_shown:
            del self._names[entry.current.run.name]
            entry.is_shown = False

    def remove(self, key: str) -> None:
        self.tables.pop(key, None)
        self._hide(self.entries.pop(key))
