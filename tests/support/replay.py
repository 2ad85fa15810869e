"""Plays a recording to the core: one made by scripts/test-gpu, or by `doctor --save-readings`."""

import gzip
import json

from stepwatch.gpus.recording import from_fields
from stepwatch.runs.run import ProcessReading
from support.core import START, Simulation


def lines_of(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return [json.loads(line) for line in file]


class Replay(Simulation):
    def __init__(self, lines, **settings):
        """`had` is every kind of finding that the report held at any moment, also those that were withdrawn."""
        super().__init__(**settings)
        self.machine, self.had = self.monitor.machine, set()
        for line in lines:
            self.wait(START + line["at"] - lines[0]["at"] - self.now)
            self._play(line)
            self.had |= {finding["kind"] for run in self.runs.values() for finding in run["findings"]}
            self.had |= {finding.kind for finding in self.machine.findings}

    def _play(self, line):
        if "nvml" in line:
            answer = from_fields(line["nvml"])
            (self.machine.nvml_failed if isinstance(answer, str) else self.machine.observe)(answer, self.now)
        elif "kernel" in line:
            self.machine.hear(line["kernel"], self.now)
        elif "log" in line:
            self.write(line["log"], line["job"])
        elif "processes" in line:
            fields = line["processes"] | {"pids": frozenset(line["processes"]["pids"])}
            for analyzer in self.monitor.analyzers():
                if analyzer.run.name == line["job"]:
                    analyzer.run.processes = ProcessReading(self.now, **fields)
