"""Decides which groups of files are shown as runs, and under what names."""

from collections import Counter
from itertools import chain, count

from stepwatch.errors import ErrorCounters
from stepwatch.run_analyzer import RunAnalyzer
from stepwatch.runs.copies import is_copy
from stepwatch.runs.events import BaselineRestored, CopyFound, EarlierRunFound
from stepwatch.runs.facts import RunFacts
from stepwatch.runs.run import FIRST_LOSSES
from stepwatch.settings import Settings

RETRY_SECONDS = 60.0  # until a run for which there was no room is tried again
# A log is compared with its neighbours again when it has this many times the losses, so the work stays small.
COMPARE_AGAIN = 1.5


class RunCandidate:
    """A group of files that is a run, or may yet become one."""

    def __init__(self, analyzer: RunAnalyzer, now: float) -> None:
        self.analyzer = analyzer
        self.preview: RunAnalyzer | None = None  # of the end of a long log, until its history has been read
        self.is_table = True  # until it has a text log
        self.behind: set[str] = set()  # paths that have more waiting to be read
        self.deleted: set[str] = set()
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
    def is_run(self) -> bool:
        return self.is_shown or self.is_named or self.run.is_training or self.analyzer.run.is_training


class RunRegistry:
    def __init__(self, settings: Settings, error_counters: ErrorCounters) -> None:
        self.settings, self._error_counters = settings, error_counters
        self.candidates: dict[str, RunCandidate] = {}  # by the key of their files
        self.tables: dict[str, RunCandidate] = {}  # those that began as JSON or CSV
        self.by_name: dict[str, RunCandidate] = {}  # those that are shown
        # From an earlier daemon: names by their files' key, and baselines by name.
        self.restored_names: dict[str, str] = {}
        self.restored_baselines: dict[str, float] = {}

    def shown(self) -> list[RunAnalyzer]:
        return [candidate.current for candidate in self.candidates.values() if candidate.is_shown]

    def admit(self, candidate: RunCandidate) -> bool:
        """Gives the run its name, which never changes, and a place among the runs. False if it gets none."""
        if self.settings.local_only and not candidate.run.processes:
            return False
        if len(self.by_name) >= self.settings.limits.runs and not self._make_room(candidate):
            return False
        file = candidate.analyzer.run.main_log.file  # which may not be the first file that was read
        base = self.settings.workload or self.restored_names.pop(file.key, file.name)
        if file.pod_uid and base in self.by_name and self._merge_pods(self.by_name[base], candidate) is not candidate:
            return False
        name = next(name for name in chain([base], (f"{base}#{n}" for n in count(2))) if name not in self.by_name)
        self.by_name[name] = candidate
        for analyzer in {candidate.analyzer, candidate.current}:
            analyzer.configure(name, self.settings)
            analyzer.apply(BaselineRestored(self.restored_baselines.get(name)))
        candidate.is_shown = True
        return True

    def fold_copies(self, candidate: RunCandidate) -> None:
        """Folds a JSON or CSV log into the text log whose steps it repeats. The candidate may be either."""
        run, compared = candidate.run, candidate.compared_losses
        known = len(run.first_losses) or min(run.records, 1)
        if candidate.copy_of or known == compared or known < min(COMPARE_AGAIN * compared, FIRST_LOSSES):
            return
        candidate.compared_losses, is_table = known, candidate.is_table
        for other in self.candidates.values() if is_table else self.tables.values():
            table, text = (candidate, other) if is_table else (other, candidate)
            if other.is_table != is_table and not table.copy_of and text.is_run and is_copy(table.run, text.run):
                text.analyzer.apply(CopyFound(table.run.files))
                self._hide(table)
                table.copy_of = text

    def remove(self, key: str) -> None:
        self.tables.pop(key, None)
        self._hide(self.candidates.pop(key))

    def names_to_save(self) -> dict[str, str]:
        """Those that reading the logs again would not give back, since the run's main file came after another."""
        files = {name: candidate.analyzer.run.main_log.file for name, candidate in self.by_name.items()}
        return {file.key: name for name, file in files.items() if name != file.name}

    def baselines_to_save(self) -> dict[str, float]:
        """Those that reading the logs again would not give back, since they were learnt from arrival times."""
        runs = [analyzer.run for analyzer in self.shown()]
        unused = {run.name: run.restored_baseline_seconds for run in runs if run.restored_baseline_seconds}
        learnt = {run.name: run.baseline_seconds for run in runs if run.baseline_seconds and run.basis == "arrival"}
        return unused | learnt

    def _merge_pods(self, *pods: RunCandidate) -> RunCandidate:
        """A pod that is made again under its old name is the same run's next attempt. Returns the later one."""
        earlier, later = sorted(pods, key=lambda pod: pod.run.written_at)
        later.analyzer.apply(EarlierRunFound(earlier.run.attempt, earlier.run.records))
        self._hide(earlier)
        earlier.copy_of = later
        return later

    def _make_room(self, newcomer: RunCandidate) -> bool:
        """A run that is over gives way first; then the oldest of whoever has the most, if that is far more."""
        self._error_counters.drop("runs", f"more than {self.settings.limits.runs:,} runs (limits.runs)")
        shown = {key: candidate.run for key, candidate in self.candidates.items() if candidate.is_shown}
        written = newcomer.run.written_at
        removable = [key for key, run in shown.items() if run.is_over and run.written_at <= written]
        if not removable:
            owners = Counter(run.main_log.file.owner for run in shown.values())
            (owner, most), own = owners.most_common(1)[0], owners[newcomer.run.main_log.file.owner]
            removable = [key for key, run in shown.items() if most > own + 1 and run.main_log.file.owner == owner]
        if removable:
            self.remove(min(removable, key=lambda key: shown[key].written_at))
        else:
            newcomer.tick_at += RETRY_SECONDS
        return bool(removable)

    def _hide(self, candidate: RunCandidate) -> None:
        if candidate.is_shown:
            del self.by_name[candidate.run.name]
            candidate.is_shown = False
