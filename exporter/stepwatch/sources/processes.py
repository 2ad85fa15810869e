"""Looks for each run's processes, and reads them regularly."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from stepwatch import clock
from stepwatch.events import ProcessesRead
from stepwatch.monitor import Monitor
from stepwatch.runs.readings import ProcessReading
from stepwatch.service import Service
from stepwatch.sources.proc import Proc, Status
from stepwatch.sources.process_tree import ProcessTree
from stepwatch.sources.writers import Search, Wanted
from stepwatch.threads import in_thread
from stepwatch.views import RunFiles

INTERVAL = 2.0  # seconds between readings
SECOND_LOOK = 0.5  # seconds until processes that were just found are read again, which confirms them
SEARCH_AT_MOST = 300.0  # seconds between searches for a run whose processes have not been found
CPU_SHARE = 0.005  # of a core; with very many processes the interval grows instead


@dataclass
class Lookout:
    """The search for one run's processes, repeated ever more rarely."""

    job: ProcessTree | None = None
    search_at: float = 0.0
    searches: int = 0
    written_at: float = 0.0  # the log, when its processes were last missed


class ProcessReader:
    """The blocking part. Touches nothing of the core's."""

    def __init__(self, proc: Proc) -> None:
        self.pause = INTERVAL  # until the next reading
        self._proc = proc
        self._table: dict[int, Status] = {}
        self._lookouts: dict[str, Lookout] = {}

    def read(self, runs: Mapping[str, tuple[Wanted, float]], now: float) -> dict[str, ProcessReading | None]:
        """`runs` has when each was last written."""
        self._lookouts = {key: self._lookouts.get(key) or Lookout() for key in runs}
        sought = [key for key, lookout in self._lookouts.items() if self._is_sought(lookout, runs[key][1], now)]
        if sought or any(lookout.job and not lookout.job.is_empty for lookout in self._lookouts.values()):
            self._refresh_table(everything=bool(sought))
        if sought:
            search = Search(self._proc, self._table, {key: wanted for key, (wanted, _) in runs.items()})
            for key in sought:
                lookout = self._lookouts[key]
                lookout.searches += 1
                lookout.search_at = now + min(2.0**lookout.searches, SEARCH_AT_MOST) - INTERVAL / 2
                lookout.job = ProcessTree(self._proc, pids) if (pids := search.job(key)) else None
        began = time.thread_time()  # searches are left out, since they have their own limit
        children: dict[int, list[int]] = defaultdict(list)
        for pid, status in self._table.items():
            children[status.parent].append(pid)
        for lookout in self._lookouts.values():
            if lookout.job:
                lookout.job.read(children, now)
        cost = time.thread_time() - began
        has_found = any(self._lookouts[key].job for key in sought)
        self.pause = SECOND_LOOK if has_found else min(max(INTERVAL, cost / CPU_SHARE), 5 * INTERVAL)
        return {key: lookout.job.reading if lookout.job else None for key, lookout in self._lookouts.items()}

    def _is_sought(self, lookout: Lookout, written_at: float, now: float) -> bool:
        reading = lookout.job.reading if lookout.job else None
        if reading:
            # Something writes the log although its processes have gone: a new attempt, or they were the wrong ones.
            has_returned = not reading.pids and written_at > reading.at + INTERVAL
            lookout.searches *= not has_returned
            return has_returned
        if lookout.job and not lookout.job.is_empty and now < lookout.search_at + INTERVAL:
            return False  # found a moment ago, and not yet seen twice
        if written_at > lookout.written_at + SEARCH_AT_MOST:
            lookout.searches, lookout.search_at = 0, now
        is_stale = lookout.searches and written_at == lookout.written_at and now - written_at > SEARCH_AT_MOST
        lookout.written_at = written_at
        return now >= lookout.search_at and not is_stale

    def _refresh_table(self, everything: bool) -> None:
        known = {} if everything else self._table
        self._table = {pid: status for pid in self._proc.pids() if (status := known.get(pid) or self._proc.status(pid))}


class ProcessSource(Service):
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._reader = ProcessReader(Proc())

    async def run(self) -> None:
        while True:
            runs = {files.key: (_wanted(files), files.written_at) for files in self._monitor.run_files()}
            readings = await in_thread(partial(self._read, runs), "processes") if runs else {}
            now = clock.now()
            for key, reading in readings.items():
                self._monitor.feed(ProcessesRead(key, reading), now)
            await asyncio.sleep(self._reader.pause if runs else SECOND_LOOK)

    def _read(self, runs: Mapping[str, tuple[Wanted, float]]) -> dict[str, ProcessReading | None]:
        try:
            return self._reader.read(runs, clock.now().monotonic)
        except OSError:  # out of descriptors, which the follower reports
            return {}


def _wanted(files: RunFiles) -> Wanted:
    return Wanted(files.paths, files.pod_uid, files.labels.get("workload_container"), files.labels.get("slurm_job_id"))
