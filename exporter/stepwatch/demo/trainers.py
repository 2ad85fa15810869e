"""The log lines of six trainers, and the tracebacks that two of them print when they crash."""

from datetime import datetime, timedelta
from typing import NamedTuple

GIB, MIB = 2**30, 2**20
EPOCH = 1251  # steps, for the trainers that count epochs


class Report(NamedTuple):
    """The figures that a trainer prints in one progress line."""

    at: datetime
    step: int  # from 1
    total: int
    elapsed: float  # seconds since the attempt began
    seconds: float
    wait: float
    loss: float
    rate: float
    memory: float

    @property
    def epoch(self) -> tuple[int, int]:
        """The epoch and the step within it, both from 0."""
        return divmod(self.step - 1, EPOCH)

    def time_for(self, steps: int) -> timedelta:
        return timedelta(seconds=round(steps * self.seconds))


def huggingface(r: Report) -> str:
    done = r.step / r.total
    clocks = f"{timedelta(seconds=round(r.elapsed))}<{r.time_for(r.total - r.step)}"
    bar = f"\r{done:4.0%}|{'█' * int(10 * done):10}| {r.step}/{r.total} [{clocks}, {r.seconds:5.2f}s/it]"
    figures = {"loss": round(r.loss, 4), "grad_norm": round(r.loss / 2, 4), "learning_rate": r.rate}
    return bar if r.step % 5 else f"{bar}\r{' ' * 60}\r{figures | {'epoch': round(3 * done, 2)}}\n"


def torchvision(r: Report) -> str:
    epoch, step = r.epoch
    return (
        f"Epoch: [{epoch}]  [{step:4}/{EPOCH}]  eta: {r.time_for(EPOCH - step)}  lr: {r.rate:.6f}  "
        f"img/s: {1024 / r.seconds:.1f}  loss: {r.loss:.4f} ({r.loss:.4f})  time: {r.seconds:.4f}  "
        f"data: {r.wait:.4f}  max mem: {r.memory / MIB:.0f}\n"
    )


def mmengine(r: Report) -> str:
    return (
        f"{r.at:%Y/%m/%d %H:%M:%S} - mmengine - INFO - Iter(train) [{r.step:6}/{r.total}]  lr: {r.rate:.4e}  "
        f"eta: {r.time_for(r.total - r.step)}  time: {r.seconds:.4f}  data_time: {r.wait:.4f}  "
        f"memory: {r.memory / MIB:.0f}  loss: {r.loss:.4f}  decode.loss_ce: {r.loss:.4f}\n"
    )


def swin(r: Report) -> str:
    epoch, step = r.epoch
    return (
        f"[{r.at:%Y-%m-%d %H:%M:%S} swin_base](main.py 222): INFO Train: [{epoch}/{r.total // EPOCH}][{step}/{EPOCH}]\t"
        f"eta {r.time_for(EPOCH - step)} lr {r.rate:.6f}\ttime {r.seconds:.4f} ({r.seconds:.4f})\t"
        f"loss {r.loss:.4f} ({r.loss:.4f})\tmem {r.memory / MIB:.0f}MB\n"
    )


def torchtitan(r: Report) -> str:
    return (
        f"[rank0]:[titan] {r.at.isoformat(' ', 'milliseconds').replace('.', ',')} - root - INFO - step: {r.step:2}  "
        f"loss: {r.loss:7.4f}  memory: {r.memory / GIB:5.2f}GiB({r.memory / GIB / 79.2:.2%})  "
        f"tps: {16384 / r.seconds:,.0f}  mfu: {0.58 / r.seconds:.2%}\n"
    )


def nanogpt(r: Report) -> str:
    return f"iter {r.step}: loss {r.loss:.4f}, time {1000 * r.seconds:.2f}ms, mfu {0.19 / r.seconds:.2%}\n"


def _traceback(prefix: str, library: str, source: str, error: str) -> str:
    lines = (
        "Traceback (most recent call last):",
        '  File "/simulated/train.py", line 214, in <module>',
        "    main()",
        f'  File "/simulated/lib/site-packages/torch/{library}',
        f"    {source}",
        error,
    )
    return "".join(f"{prefix}{line}\n" for line in lines)


# Each part is written a second after the one before it. As in a real job of several ranks, the last is not the cause.
OUT_OF_MEMORY = (
    _traceback(
        "[rank1]: ",
        'autograd/graph.py", line 825, in _engine_run_backward',
        "return Variable._execution_engine.run_backward(",
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.96 GiB. GPU 1 has a total capacity of "
        "79.19 GiB of which 412.00 MiB is free. Of the allocated memory 76.84 GiB is allocated by PyTorch, and "
        "611.20 MiB is reserved by PyTorch but unallocated.",
    ),
    "".join(
        _traceback(
            f"[rank{rank}]: ",
            'distributed/distributed_c10d.py", line 2501, in all_reduce',
            "work = group.allreduce([tensor], opts)",
            "torch.distributed.DistBackendError: NCCL error: remote process exited or there was a network error",
        )
        for rank in (0, 2)
    ),
    _traceback(
        "",
        'distributed/launcher/api.py", line 269, in launch_agent',
        "raise ChildFailedError(",
        "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: train.py FAILED",
    ),
)
LAUNCH_FAILURE = (
    _traceback(
        "",
        'cuda/__init__.py", line 954, in synchronize',
        "return torch._C._cuda_synchronize()",
        "RuntimeError: CUDA error: unspecified launch failure",
    ),
)
