"""Works out a job's batch size and how many GPUs it holds, from all that its logs, processes and GPUs show."""

from typing import NamedTuple

from stepwatch.formats.sizes import Fact
from stepwatch.runs.facts import RunFacts

# Throughput times step time is taken for a batch size if it is this close to one that people choose.
BATCH_TOLERANCE = 0.02
_USUAL_BATCHES = sorted(
    {factor * 2**power for factor in (2, 3, 5) for power in range(17)}
    | {factor * 10**power for factor in (1, 2, 5) for power in range(1, 5)}
)


class Batch(NamedTuple):
    size: int | None = None
    is_global: bool = False  # it is known to count a whole step, over all ranks and accumulated passes


def batch_of(run: RunFacts) -> Batch:
    if size := _stated(run, "global_batch"):
        return Batch(size, is_global=True)
    return Batch(_stated(run, "device_batch") or _stated(run, "batch") or _by_throughput(run))


def gpu_count_of(run: RunFacts) -> int | None:
    """The GPUs that the whole job is known to hold. Ranks count only once something shows that they are on GPUs."""
    if run.gpus and run.world.nodes:
        return len(run.gpus) * run.world.nodes  # several ranks may share a GPU
    is_on_gpu = run.gpus or run.stacks.uses_gpu or _stated(run, "is_on_gpu") or run.figure("memory_bytes")
    return max(len(run.gpus), _stated(run, "gpus"), _ranks(run) if is_on_gpu else 0) or None


def _ranks(run: RunFacts) -> int:
    """One rank that reports says nothing, since the others usually keep quiet."""
    reporting = len({rank for log in run.logs.values() for rank in log.reporting_ranks})
    return max(run.world.size or _stated(run, "ranks"), reporting if reporting > 1 else 0)


def _stated(run: RunFacts, fact: Fact) -> int:
    """By the newest files that state it, or 0."""
    stating = [log for log in run.logs.values() if fact in log.asides.sizes.facts]
    return max(((log.file.generation, log.asides.sizes.facts[fact]) for log in stating), default=(0, 0))[1]


def _by_throughput(run: RunFacts) -> int | None:
    if not (run.last and run.last.samples_per_second and run.last.step_seconds):
        return None
    samples = run.last.samples_per_second * run.last.step_seconds
    return next((size for size in _USUAL_BATCHES if abs(samples / size - 1) <= BATCH_TOLERANCE), None)
