"""The core: takes bytes, readings and the time, and holds the runs, the machine and what is published.

It does no I/O and reads no clock, so `serve` and `check` give the same verdicts and tests need no sleeps.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from stepwatch.alerts import AlertTracker, Owner
from stepwatch.analyzer import RunAnalyzer
from stepwatch.errors import ErrorCounters
from stepwatch.findings import Finding
from stepwatch.gpus.machine import Machine
from stepwatch.registry import RunCandidate, RunRegistry
from stepwatch.runs.naming import LogFile, workload_labels
from stepwatch.settings import Settings

REVIEW_EVERY = 5.0  # seconds, for a run of which nothing surprising is known
KEEP_DELETED = 120.0  # seconds; long enough for a scrape and for a log to be made again
KEEP_UNPROVEN = 600.0  # seconds since a file that is no run was written, after which only its offset is kept

Opens = Literal["", "rotation", "overwrite"]


class Chunk(NamedTuple):
    file: LogFile
    data: bytes
    seen: float  # now, or for history when the file was last written
    live: bool = False
    opens: Opens = ""  # the bytes begin another file under the same name
    is_behind: bool = False  # more is already waiting to be read
    is_preview: bool = False  # from the end of a long log, shown until its history has been read


class Monitor:
    def __init__(self, settings: Settings, is_simulated: bool = False) -> None:
        self.settings, self.is_simulated = settings, is_simulated
        self.error_counters = ErrorCounters()
        self.machine = Machine(settings)
        self.board = AlertTracker()
        self.registry = RunRegistry(settings, self.error_counters)
        self.entries = self.registry.entries
        self._custom = [pattern.compile() for pattern in settings.patterns]

    def configure(self, settings: Settings) -> None:
        self.settings = self.machine.settings = self.registry.settings = settings
        self._custom[:] = [pattern.compile() for pattern in settings.patterns]
        for entry in self.entries.values():
            entry.analyzer.configure(settings)

    def entry(self, file: LogFile, now: float) -> RunCandidate:
        if file.key not in self.entries:
            self.entries[file.key] = RunCandidate(self._analyzer(file), now)
        entry = self.entries[file.key]
        entry.analyzer.stream(file)
        entry.is_table &= file.is_table
        if entry.is_table:
            self.registry.tables[file.key] = entry
        return entry

    def expect(self, file: LogFile, now: float) -> None:
        """A file was found whose history is yet to be read. Its run publishes nothing until then."""
        self.entry(file, now).behind.add(file.path)

    def feed(self, chunk: Chunk, now: float) -> None:
        file = chunk.file
        entry = self.entry(file, now)
        if chunk.is_preview:
            if not entry.behind:
                return
            analyzer = entry.preview = entry.preview or self._analyzer(file)
            analyzer.run.history_complete = False
        else:
            analyzer = entry.analyzer
            (entry.behind.add if chunk.is_behind else entry.behind.discard)(file.path)
        if chunk.opens:
            analyzer.next_file(file, chunk.seen, continues=chunk.opens == "rotation")
        if chunk.data:
            analyzer.feed(file, chunk.data, chunk.seen, chunk.live)
        entry.deleted.discard(file.path)
        entry.touched_at = now
        if entry.preview and not entry.behind:
            entry.analyzer.run.processes, entry.preview = entry.preview.run.processes, None
        if entry.is_shown and analyzer.is_routine:
            entry.review_at = min(entry.review_at, now + 1)  # together with the other runs, which is cheaper
        elif not chunk.is_behind:
            self.review_entry(entry, now)

    def forget(self, file: LogFile, now: float) -> None:
        """The file is gone."""
        if (entry := self.entries.get(file.key)) and file.path not in entry.deleted:
            entry.deleted.add(file.path)
            entry.behind.discard(file.path)
            entry.touched_at = now

    def review_entry(self, entry: RunCandidate, now: float, is_final: bool = False) -> None:
        entry.review_at = now + REVIEW_EVERY
        analyzer = entry.current
        if (entry.behind and not entry.preview and not entry.is_shown) or not entry.is_run:
            return
        self.registry.find_original(entry)
        if not entry.is_shown and not entry.copy_of and not self.registry.admit(entry):
            return
        analyzer.run.is_unlinked = bool(analyzer.run.stream and analyzer.run.stream.file.path in entry.deleted)
        analyzer.review(now, is_final)
        if analyzer.run.root_cause == "vanished":
            analyzer.ending.excuse_if_explained([other.run for other in self.analyzers()])

    def review(self, now: float, is_last: bool = False) -> None:
        """Call about once a second. `is_last`: the daemon is about to end, so a failure cannot wait to settle."""
        self.machine.review(now)
        for key, entry in list(self.entries.items()):
            if (now < entry.review_at and not is_last) or key not in self.entries:
                continue
            if self._has_expired(entry, now):
                self.registry.remove(key)
            else:
                self.review_entry(entry, now)
        if is_last:
            for analyzer in self.analyzers():
                analyzer.ending.settle(now)
            for finding in self.machine.findings:
                finding.settle(now)
        is_complete = not any(entry.behind for entry in self.entries.values())
        self.board.review(now, self._publishable(), is_complete)

    def arrival_baselines(self) -> dict[str, float]:
        """The baselines that reading the logs again would not give back."""
        runs = [analyzer.run for analyzer in self.analyzers()]
        unused = {d.run.name: d.remembered_baseline for d in self.analyzers() if d.remembered_baseline}
        return unused | {
            run.name: run.baseline_seconds for run in runs if run.baseline_seconds and run.basis == "arrival"
        }

    def analyzers(self) -> list[RunAnalyzer]:
        return [entry.current for entry in self.entries.values() if entry.is_shown]

    def labels_of(self, analyzer: RunAnalyzer) -> dict[str, str]:
        """The run's pod or Slurm job."""
        configured = dict(workload_labels(self.settings.workload)) if self.settings.workload else {}
        return analyzer.run.labels | configured

    def owner_of(self, analyzer: RunAnalyzer) -> Owner:
        return {"run": analyzer.run.name, "site": self.settings.site, **self.labels_of(analyzer)}

    def _publishable(self) -> Iterator[tuple[Owner, Finding]]:
        for analyzer in self.analyzers():
            if analyzer.case.findings:
                owner = self.owner_of(analyzer)
                yield from ((owner, finding) for finding in analyzer.publishable())
        yield from (({"host": self.settings.host}, finding) for finding in self.machine.findings)

    def _analyzer(self, file: LogFile) -> RunAnalyzer:
        return RunAnalyzer(file.name, self.settings, self._custom, self.machine, self.error_counters)

    def _has_expired(self, entry: RunCandidate, now: float) -> bool:
        run, idle = entry.current.run, now - entry.touched_at
        if idle > KEEP_DELETED and len(entry.deleted) == len(entry.analyzer.run.streams):
            return True
        if entry.behind or run.has_processes:
            return False
        if not entry.is_shown and not entry.is_run:
            return now - run.written_at > (self.settings.limits.retention if run.records else KEEP_UNPROVEN)
        return idle > self.settings.limits.retention and (run.is_over or not entry.is_shown)
