"""NVML readings as lines of JSON, for a bug report or a test to replay."""

import json
import re
from dataclasses import asdict, replace
from typing import Any

from stepwatch.gpus.readings import GpuProcess, GpuReading, MigDevice, NvmlReading

_UUID = re.compile(r"\b(GPU|MIG)-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b")


class UuidMask:
    """Replaces each card's UUID with a number, in order of appearance, so that cards can still be told apart."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def apply(self, text: str) -> str:
        return _UUID.sub(self._replacement, text)

    def _replacement(self, uuid: re.Match[str]) -> str:
        number = self._numbers.setdefault(uuid[0], len(self._numbers))
        return f"{uuid[1]}-00000000-0000-0000-0000-{number:012d}"


def to_line(answer: NvmlReading | str, at: float) -> str:
    """`answer` is a reading, or the name of the error that came in its place."""
    fields = asdict(answer) if isinstance(answer, NvmlReading) else {"failed": answer}
    return json.dumps({"at": round(at, 3), "nvml": fields}, separators=(",", ":")) + "\n"


def from_fields(fields: dict[str, Any]) -> NvmlReading | str:
    """Reads what the NVML child prints, which is also what a saved line holds under `nvml`."""
    if "failed" in fields:
        return str(fields["failed"])
    return replace(NvmlReading(**fields), gpus=[_gpu_reading(gpu) for gpu in fields["gpus"]])


def _gpu_reading(fields: dict[str, Any]) -> GpuReading:
    processes = [GpuProcess(*process) for process in fields.get("processes", ())]
    mig = [MigDevice(*device) for device in fields.get("mig", ())]
    return replace(GpuReading(**fields), processes=processes, mig=mig)
