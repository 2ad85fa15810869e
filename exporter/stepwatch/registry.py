"""Decides which groups of files are shown as runs, and under what names."""

from itertools import chain, count

from stepwatch.candidate import RunCandidate
from stepwatch.copy_finder import CopyFinder
from stepwatch.errors import ErrorCounters
from stepwatch.eviction import EvictionOrder
from stepwatch.run_analyzer import RunAnalyzer
from stepwatch.runs.events import BaselineRestored, CopyFound, EarlierRunFound
from stepwatch.settings import Settings

RETRY_SECONDS = 60.0  # until a run for which there was no room is tried again


class RunRegistry:
    def __init__(self, settings: Settings, error_counters: ErrorCounters) -> None:
        self.settings, self._error_counters = settings, error_counters
        self.candidates: dict[str, RunCandidate] = {}  # by the key of their files
        self.by_name: dict[str, RunCandidate] = {}  # those that are shown
        # From an earlier daemon: names by their files' key, and baselines by name.
        self.restored_names: dict[str, str] = {}
        self.restored_baselines: dict[str, float] = {}
        self._copy_finder = CopyFinder()
        self._eviction_order: EvictionOrder | None = None

    def shown(self) -> list[RunAnalyzer]:
        return [candidate.current for candidate in self.candidates.values() if candidate.is_shown]

    def admit(self, candidate: RunCandidate, now: float) -> bool:
        """Gives the run its name, which never changes, and a place among the runs. False if it gets none."""
        if self.settings.local_only and not candidate.run.processes:
            return False
        if len(self.by_name) >= self.settings.limits.runs and not self._make_room(candidate, now):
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
        for table, text in self._copy_finder.pairs_with(candidate):
            text.analyzer.apply(CopyFound(table.run.files))
            self._hide(table)
            table.copy_of = text

    def remove(self, key: str) -> None:
        self._hide(candidate := self.candidates.pop(key))
        self._copy_finder.forget(candidate)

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
        if not later.is_restored:  # or the earlier pod has been counted already
            later.analyzer.apply(EarlierRunFound(earlier.run.attempt, earlier.run.records))
        self._hide(earlier)
        earlier.copy_of = later
        return later

    def _make_room(self, newcomer: RunCandidate, now: float) -> bool:
        self._error_counters.drop("runs", f"more than {self.settings.limits.runs:,} runs (limits.runs)")
        if not self._eviction_order or self._eviction_order.is_outdated(now):
            self._eviction_order = EvictionOrder(self.by_name.values(), now)
        if evicted := self._eviction_order.make_room_for(newcomer, now):
            self.remove(evicted.key)
        else:
            newcomer.tick_at += RETRY_SECONDS
        return evicted is not None

    def _hide(self, candidate: RunCandidate) -> None:
        if candidate.is_shown:
            del self.by_name[candidate.run.name]
            candidate.is_shown = False
