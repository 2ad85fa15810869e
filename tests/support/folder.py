"""The follower and the core on a real folder, stepped by hand on a simulated clock."""

import time

from stepwatch.instant import Instant
from stepwatch.monitor import Monitor
from stepwatch.settings import Settings
from stepwatch.sources.follower import Follower


class Watch:
    def __init__(self, *paths, **settings):
        self.now, self.wall_offset = time.time(), 0
        self.monitor = Monitor(Settings.model_validate({"paths": list(map(str, paths)), **settings}))
        self.follower = Follower(self.monitor, self.instant)

    @property
    def instant(self):
        return Instant(self.now, self.wall_offset)

    def step(self):
        """One turn for each task that is due."""
        tasks = self.follower.due(self.now)
        for task in tasks:
            task.step()
            self.follower.finish(task, self.instant)
        return tasks

    def poll(self, after=35.0):
        """By default after long enough for the idlest folder to be due."""
        self.now += after
        while self.step():
            pass
        self.monitor.tick(self.instant)
        assert not self.monitor.error_counters.errors
        return self

    @property
    def runs(self):
        return {run.name: run for run in self.monitor.runs(self.instant)}

    @property
    def firing(self):
        return [(alert.labels["run"], alert.labels["kind"]) for alert in self.monitor.alerts(self.instant).firing]

    @property
    def records(self):
        return {name: run.records for name, run in self.runs.items()}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(text)
    return path
