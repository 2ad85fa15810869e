"""The core on a simulated clock."""

import json

from stepwatch.errors import ErrorCounters
from stepwatch.monitor import Chunk, Monitor
from stepwatch.outputs.report import report, to_json
from stepwatch.runs.naming import log_file_of
from stepwatch.runs.stream import LogStream
from stepwatch.runs.transcript import Transcript
from stepwatch.settings import Settings

START = 1_767_225_600.0  # 2026-01-01, UTC


class Simulation:
    def __init__(self, **settings):
        self.monitor = Monitor(Settings.model_validate({"site": "lab", "host": "node1", **settings}))
        self.now = START

    def write(self, text, name="train.log", *, live=True, age=0.0):
        """Text that arrives now; or, if not `live`, that was in a file last written `age` seconds ago."""
        data = text.encode() if isinstance(text, str) else text
        self.monitor.feed(Chunk(log_file_of(f"/logs/{name}", name), data, self.now - age, live), self.now)
        assert not self.monitor.error_counters.errors
        return self

    def play(self, text, gap, name="train.log"):
        """A line every `gap` seconds."""
        for line in text.splitlines(keepends=True):
            self.wait(gap).write(line, name)
        return self

    def wait(self, seconds):
        end = self.now + seconds
        while self.now < end:
            self.now = min(end, self.now + max(1.0, seconds / 200))
            self.monitor.review(self.now)
        assert not self.monitor.error_counters.errors
        return self

    @property
    def runs(self):
        return {run["name"]: run for run in json.loads(to_json(report(self.monitor)))["runs"]}

    @property
    def run(self):
        (run,) = self.runs.values()
        return run

    @property
    def analyzer(self):
        (analyzer,) = self.monitor.analyzers()
        return analyzer

    @property
    def kinds(self):
        return [finding["kind"] for finding in self.run["findings"]]

    def finding(self, kind):
        (finding,) = [finding for finding in self.run["findings"] if finding["kind"] == kind]
        return finding

    @property
    def published(self):
        """The kinds of the alerts that notify."""
        return sorted(alert.labels["kind"] for alert in self.monitor.board.firing.values() if alert.notifies)


def check(text, name="train.log", **settings):
    """As `stepwatch check` would see a file with this text."""
    simulation = Simulation(**settings)
    file = log_file_of(f"/logs/{name}", name)
    entry = simulation.monitor.entry(file, START)
    entry.is_named = True
    entry.analyzer.feed(file, text.encode() if isinstance(text, str) else text, START, live=False)
    entry.analyzer.finish(file)
    simulation.monitor.review_entry(entry, START, is_final=True)
    assert not simulation.monitor.error_counters.errors
    return simulation


def parse(*reads, name="train.log", patterns=()):
    """The records of a file whose bytes come in these reads."""
    transcript, error_counters = Transcript(), ErrorCounters()
    custom = [pattern.compile() for pattern in Settings(patterns=list(patterns)).patterns]
    stream = LogStream(log_file_of(name, name), transcript, custom, error_counters)
    for data in reads:
        stream.feed(data.encode() if isinstance(data, str) else data, START, live=False)
    stream.finish()
    assert not error_counters.errors
    return [{"line": record.line, "format": record.format, **record.public()} for record in transcript.take_all()]
