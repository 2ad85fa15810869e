"""Plays a recording to the core: one made by scripts/test-gpu, or by `doctor --save-readings`."""

import gzip
import json

from stepwatch.events import KernelLine, NvmlFailed
from stepwatch.gpus.recording import from_fields
from stepwatch.runs.readings import ProcessReading
from support.core import START, Simulation


def lines_of(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return [json.loads(line) for line in file]


class Replay(Simulation):
    def __init__(self, lines, **settings):
        """`had` is every kind of finding that the report held at any moment, also those that were withdrawn."""
        super().__init__(**settings)
        self.had = set()
        for line in lines:
            self.wait(START + line["at"] - lines[0]["at"] - self.now)
            self._play(line)
            self.had |= {finding.kind for run in self.snapshot.runs for finding in run.findings}
            self.had |= {finding.kind for finding in self.machine.findings}

    def _play(self, line):
        if "nvml" in line:
            answer = from_fields(line["nvml"])
            self.feed(NvmlFailed(answer) if isinstance(answer, str) else answer)
        elif "kernel" in line:
            self.feed(KernelLine(line["kernel"]))
        elif "log" in line:
            self.write(line["log"], line["job"])
        elif "processes" in line:
            fields = line["processes"] | {"pids": frozenset(line["processes"]["pids"])}
            self.see(ProcessReading(self.now, **fields), line["job"])
