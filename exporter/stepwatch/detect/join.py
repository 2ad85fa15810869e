"""Which GPUs a run is on, and what they say about it."""

from stepwatch.detect.blame import Blame
from stepwatch.detect.casebook import Casebook, Explanation
from stepwatch.detect.gpu_balance import GpuStraggler, StarvedGpus
from stepwatch.detect.gpu_idleness import GpuIdleness
from stepwatch.findings import Finding
from stepwatch.gpus.gpu import Gpu, throttle_advice
from stepwatch.gpus.machine import Machine
from stepwatch.gpus.readings import GpuProcess
from stepwatch.runs.run import GpuUse, Run
from stepwatch.units import size

LATELY = 10  # readings behind a slowdown's cause, which must be known by the time that the slowdown is
CAPPED = 0.9  # of the run's best clock; above it, the power cap is the routine one
ACTIVE = 0.1  # utilisation from which a neighbour costs the run something
PASSING = 0.25  # of the run's largest memory on a GPU; less is only a context that a rank opened in passing
MAX_PIDS = 4096


class Join:
    def __init__(self, case: Casebook, machine: Machine) -> None:
        self._case, self._machine = case, machine
        self._blame = Blame(case, machine)
        self._starved, self._straggler = StarvedGpus(case), GpuStraggler(case)
        self._idleness = GpuIdleness()
        self._pids: dict[int, None] = {}  # all that it has had, oldest first
        self._gpus: dict[str, Gpu] = {}  # all that it has been on
        self._best_clocks: dict[str, float] = {}
        self._neighbours: dict[str, set[int]] = {}  # that were there before it slowed
        self._seen: object = None

    def review(self, now: float, failure: Finding | None) -> None:
        run, machine = self._case.run, self._machine
        seen = machine.read_at, machine.nvml_state, run.processes and run.processes.at, run.state
        if seen != self._seen:  # a log may be written far more often than a GPU is read
            self._seen = seen
            self._locate(now)
        self._blame.review(failure, self._gpus, self._pids)

    def _locate(self, now: float) -> None:
        case, run = self._case, self._case.run
        pids = run.processes.pids if run.processes else frozenset()
        self._pids.update(dict.fromkeys(pids))
        while len(self._pids) > MAX_PIDS:
            del self._pids[next(iter(self._pids))]
        own = self._processes_by_gpu(pids)
        self._gpus.update((gpu.key, gpu) for gpu in own)
        if own:
            run.gpus = tuple(self._use(gpu, processes, now) for gpu, processes in own.items())
        else:  # where it was is still worth knowing
            run.gpus = tuple(GpuUse(gpu.uuid, gpu.index) for gpu in run.gpus)
        working = _working(own) if not run.is_over else []
        causes = [self._throttled(gpu) for gpu in working] + [self._shared(gpu, own[gpu]) for gpu in working if pids]
        case.slow_gpu = next(filter(None, causes), None)
        is_measurable = run.last and all(gpu.is_used_only_by(own[gpu]) for gpu in working)
        case.gpu_idle_share = self._idleness.measure(working if is_measurable else [], run.records)
        self._starved.review(now, working)
        self._straggler.review(now, working)

    def _processes_by_gpu(self, pids: frozenset[int]) -> dict[Gpu, list[GpuProcess]]:
        run, wanted = self._case.run, set(self._case.rule.gpus)
        own = {}
        for gpu in self._machine.gpus.values() if pids or wanted else ():
            processes = [process for process in gpu.processes if process.pid in pids]
            is_named = not wanted.isdisjoint(("all", gpu.uuid, str(gpu.index)))
            # A GPU that is lost lists no processes, and that is when it matters most whose it was.
            if gpu.uuid and (processes or is_named or (pids and not gpu.is_up and gpu.key in self._gpus)):
                # Where its processes cannot be seen, the user's word is that the card is the run's.
                own[gpu] = processes or (gpu.processes if is_named and not run.is_over else [])
        return own

    def _use(self, gpu: Gpu, processes: list[GpuProcess], now: float) -> GpuUse:
        memory = [process.memory_bytes for process in processes if process.memory_bytes is not None]
        slices = [mig.memory_total_bytes for mig in gpu.mig if any(p.instance == mig.instance for p in processes)]
        total = slices[0] if slices else gpu.values.get("memory_total_bytes")
        spun = now - gpu.spinning_since if gpu.spinning_since else 0
        is_spinning = spun >= self._case.thresholds.hung_after
        return GpuUse(gpu.uuid, gpu.index, sum(memory) or None, int(total or 0) or None, gpu.utilization, is_spinning)

    def _throttled(self, gpu: Gpu) -> Explanation | None:
        clock = gpu.working_clock
        best = self._best_clocks[gpu.key] = max(self._best_clocks.get(gpu.key, 0), clock or 0)
        reason, current = gpu.throttle(LATELY, 0.5), gpu.values.get("clock_hertz:sm")
        greatest = gpu.values.get("max_clock_hertz:sm")
        if reason == "power_cap" and not (clock and current and max(clock, current) < CAPPED * best):
            return None
        if not reason:
            return None
        usual = best if current and current < CAPPED * best else greatest
        return Explanation("gpu_throttled", gpu.uuid, gpu.describe_throttle(reason, usual), throttle_advice(reason))

    def _shared(self, gpu: Gpu, own: list[GpuProcess]) -> Explanation | None:
        instances = {process.instance for process in own}
        others = [p for p in gpu.processes if p.pid not in self._pids and p.instance in instances and p not in own]
        earlier = self._neighbours.setdefault(gpu.key, {process.pid for process in others})
        # Where NVML does not say how busy each process is, only a newcomer can explain a change.
        rivals = [p for p in others if (p.pid not in earlier if p.utilization is None else p.utilization >= ACTIVE)]
        if not rivals:
            return None
        rival = max(rivals, key=lambda process: (process.utilization or 0, process.memory_bytes or 0))
        takes = [f"{rival.utilization:.0%} of its time"] if rival.utilization else []
        takes += [f"{size(rival.memory_bytes)} of its memory"] if rival.memory_bytes else []
        clause = f"{gpu.name} is shared with process {rival.pid}" + f", which takes {' and '.join(takes)}" * bool(takes)
        advice = f"Find the owner with `ps -fp {rival.pid}`, and move one of the two to a free GPU."
        return Explanation("gpu_shared", gpu.uuid, clause, advice)


def _working(own: dict[Gpu, list[GpuProcess]]) -> list[Gpu]:
    memory = {gpu: max((process.memory_bytes or 0 for process in own[gpu]), default=0) for gpu in own}
    largest = max(memory.values(), default=0)
    return [gpu for gpu in own if gpu.is_up and (not memory[gpu] or memory[gpu] >= PASSING * largest)]


def memory_gap(run: Run) -> str | None:
    """A sentence for those who compare the log's memory figure with nvidia-smi's, where the two differ much."""
    own = run.figure("memory_bytes")
    charged = max((gpu.memory_bytes or 0 for gpu in run.gpus), default=0)
    if not own or charged < 1.25 * own:
        return None
    return (
        f"The framework counts {size(own)} of GPU memory and NVML {size(charged)}: the other {size(charged - own)} "
        "are the allocator's cache and the CUDA context, not a leak."
    )
