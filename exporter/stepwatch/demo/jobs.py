"""The simulated jobs, and the faults that hit them in each round. Times are seconds into the round."""

import random
from collections.abc import Callable
from datetime import datetime
from math import cos, pi
from typing import Literal, NamedTuple

from stepwatch.demo import trainers
from stepwatch.demo.trainers import EPOCH, GIB, Report

ROUND = 1800
START_SECOND = 600  # the demo joins the first round here, with what came before already in the logs
SLOW_STORAGE = range(350, 1320)
POOR_COOLING = range(420, 1380)
LEAK = range(270, START_SECOND + 5)  # at its end, memory runs out
DRIVER_FAULT = range(START_SECOND + 10, 1560)  # at its end, the GPU is reset
RESUBMITTED = 1620  # failed jobs start again here, when the alerts of the failures have resolved

CHECKPOINT = 100  # steps between checkpoints
FULL = 77.4  # GiB in use when the leaking job runs out of memory
THROTTLED = 0.68  # of the usual clock


class Plan(NamedTuple):
    """The fixed description of one simulated job."""

    name: str
    gpus: tuple[int, ...]
    format_report: Callable[[Report], str]
    every: int  # steps from one report to the next
    seconds: float  # for a step
    gibibytes: float
    losses: tuple[float, float]  # at first, and in the end
    rate: float  # the learning rate
    total: int  # steps
    fault: Literal["", "data", "heat", "leak", "driver"] = ""
    banner: str = ""
    epochs_done: int = 0  # before the demo

    @property
    def log(self) -> str:
        return f"simulated/{self.name}.log"


HUGGINGFACE = "\n***** Running training *****\n"
TORCHVISION = "Namespace(model='resnet50', batch_size=1024, epochs=90, lr=0.1)\n"
TORCHTITAN = "[rank0]:[titan] Trainer is initialized with sequence length 8192, total steps 50000 (warmup 200)\n"

PLANS = (
    Plan("llama-finetune", (0,), trainers.huggingface, 1, 1.42, 61, (2.1, 0.7), 2e-5, 9000, banner=HUGGINGFACE),
    Plan("resnet-imagenet", (1,), trainers.torchvision, 10, 0.31, 38, (6.9, 1.6), 0.1, 90 * EPOCH, "", TORCHVISION, 41),
    Plan("segformer-cityscapes", (2,), trainers.mmengine, 10, 0.34, 22, (2.4, 0.2), 6e-5, 80_000, "data"),
    Plan("swin-base", (3,), trainers.swin, 10, 0.48, 44, (6.9, 2.8), 1e-3, 100 * EPOCH, "heat"),
    Plan("llama-pretrain", (4, 5, 6), trainers.torchtitan, 2, 1.38, 52, (11.2, 2.9), 3e-4, 50_000, "leak", TORCHTITAN),
    Plan("gpt2-medium", (7,), trainers.nanogpt, 10, 0.44, 31, (10.9, 3.0), 6e-4, 600_000, "driver"),
)
# For each fatal fault: the second of the crash, and what the job prints in each second from then on.
CRASHES = {"leak": (LEAK.stop, trainers.OUT_OF_MEMORY), "driver": (DRIVER_FAULT.start + 1, trainers.LAUNCH_FAILURE)}


class Job:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._random = random.Random(plan.name)
        self._step = plan.epochs_done * EPOCH
        self._elapsed = self._due = 0.0  # seconds into the attempt: now, and at the next report
        self.is_running = True
        self._plan_next_steps(second=0)

    def tick(self, second: int, now: float) -> str:
        """Advances the job by one second, and returns what it printed in that second."""
        plan = self.plan
        crashes_at, log_tail = CRASHES.get(plan.fault, (0, ()))
        if 0 <= second - crashes_at < len(log_tail) and self._step < plan.total:
            self.is_running = False
            return log_tail[second - crashes_at]
        if not self.is_running:
            if second != RESUBMITTED:
                return ""
            self._resubmit(second)
        text = "" if self._elapsed else plan.banner
        self._elapsed += 1
        while self.is_running and self._due <= self._elapsed:
            self._step = min(self._step + plan.every, plan.total)
            self.is_running = self._step < plan.total
            text += plan.format_report(self._report(now - self._elapsed + self._due))
            self._plan_next_steps(second)
        return text

    def _resubmit(self, second: int) -> None:
        """Starts a new attempt from an earlier checkpoint, or from step 0 if the job had finished."""
        self._step = 0 if self._step >= self.plan.total else max(self._step // CHECKPOINT - 1, 0) * CHECKPOINT
        self.is_running, self._elapsed, self._due = True, 0.0, 0.0
        self._plan_next_steps(second)

    def _plan_next_steps(self, second: int) -> None:
        """Sets the speed, data wait, step time and memory of the steps until the next report."""
        plan, noise = self.plan, self._random.lognormvariate
        self.speed = THROTTLED if plan.fault == "heat" and second in POOR_COOLING else 1.0
        self.wait = plan.seconds * (1.2 if plan.fault == "data" and second in SLOW_STORAGE else 0.02) * noise(0, 0.09)
        self.seconds = plan.seconds / self.speed * noise(0, 0.014) + self.wait
        leaked = LEAK.index(second) / len(LEAK) if plan.fault == "leak" and second in LEAK else 0.0
        self.memory = (plan.gibibytes + leaked * (FULL - plan.gibibytes)) * GIB
        self._due += plan.every * self.seconds

    def _report(self, at: float) -> Report:
        plan, step = self.plan, self._step
        first, last = plan.losses
        loss = (last + (first - last) / (1 + step * plan.seconds / 90) ** 0.6) * self._random.lognormvariate(0, 0.015)
        rate = plan.rate * (0.55 + 0.45 * cos(pi * step / plan.total))
        when = datetime.fromtimestamp(at)
        return Report(when, step, plan.total, self._due, self.seconds, self.wait, loss, rate, self.memory)
