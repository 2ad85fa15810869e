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
        super().__init__(**settings)
        for line in lines:
            self.wait(START + line["at"] - lines[0]["at"] - self.now)
            self._play(line)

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
