import os
import subprocess
import sys

import pytest

from stepwatch.runs.readings import ProcessReading, World
from stepwatch.sources.proc import Proc
from support.core import Simulation, check

STEPS = "".join(f"step {step} | loss 1.5 | step_time 0.5s\n" for step in range(1, 6))


def view_of(banner, steps=STEPS):
    return Simulation().write(f"{banner}\n{steps}", live=False).view


@pytest.mark.parametrize(
    ("banner", "size", "is_global"),
    [
        ("  Total train batch size (w. parallel, distributed & accumulation) = 1,024\n  Batch size = 8", 1024, True),
        ("  global_batch_size ........................ 512\n  micro_batch_size ......... 2", 512, True),
        ("Trainer is initialized with local batch size 2, global batch size 48, total steps 90", 48, True),
        ("Data Parallel GPUs = 2 | Total batch size (3 x 4 x 2) = 24", 24, True),
        ("[INFO] [config.py:7:print]   train_batch_size ............. 96", 96, True),
        ("  IMS_PER_BATCH: 16\n  BATCH_SIZE_PER_IMAGE: 512", 16, True),
        ("  Instantaneous batch size per device = 4", 4, False),
        ("per_device_eval_batch_size=32,\nper_device_train_batch_size=6,", 6, False),
        ("Namespace(val_data='x', eval_batch_size=9, batch_size=128, lr=0.1)", 128, False),
        ("{'batch_size': 64, 'lr': 0.1}\n{'batch_size': 1}", 64, False),
        ("python train.py --test-batch-size 1000 --batch-size 20", 20, False),
        ("Built the validation dataloader: batch_size=50\nBuilt the train dataloader: batch_size=10", 10, False),
        ("micro_batch_size: 2\nbatch_size: null\nbatch_size: 0.5", None, False),
    ],
)
def test_the_batch_size_is_read_from_a_banner(banner, size, is_global):
    view = view_of(banner)
    assert (view.batch_size, view.is_batch_global, view.records) == (size, is_global, 5)


@pytest.mark.parametrize(("rate", "size"), [(511.3, 256), (437.0, None)])
def test_throughput_times_step_time_is_a_batch_size_if_it_is_a_round_one(rate, size):
    assert view_of("", STEPS.replace("\n", f" | samples_per_sec {rate}\n")).batch_size == size


NCCL = "n1:7:9 [0] NCCL INFO comm 0x5a rank 0 nranks {} cudaDev 0 busId 1b000 - Init COMPLETE\n"
LIGHTNING = "All distributed processes registered. Starting with 4 processes"


@pytest.mark.parametrize(
    ("banner", "count"),
    [
        (NCCL.format(16) + NCCL.format(2), 16),
        (f"GPU available: True (cuda), used: True\n{LIGHTNING}", 4),
        (f"GPU available: True (cuda), used: False\n{LIGHTNING}", None),
        ("    CUDA available: True\n    GPU number: 8", 8),
        ("    CUDA available: False\n    GPU number: 1", None),
        ("using world size: 64, data-parallel size: 8", 64),
        ("dist_world_size=4\nNCCL version 2.21.5+cuda12.4", 4),
        ("Namespace(world_size=2, backend='gloo')", None),
        ("INFO: Using 2 GPUs", 2),
        ("Process rank: -1, device: cuda, n_gpu: 3, distributed training: False", 3),
        ("Process rank: 0, device: cuda:0, n_gpu: 1, distributed training: True", None),
    ],
)
def test_ranks_count_as_gpus_only_where_they_are_known_to_be_on_them(banner, count):
    assert view_of(banner).gpu_count == count


def test_ranks_that_report_gpu_memory_are_counted():
    lines = (f"[rank{rank}]: step {n} | loss 1.5 | mem 900MB\n" for n in range(1, 6) for rank in range(3))
    text = "".join(lines)
    assert check(text).run["gpu_count"] == 3
    assert "gpu_count" not in check(text.replace(" | mem 900MB", "")).run


@pytest.mark.parametrize(("banner", "count"), [("Using device: cuda", 16), ("Using device: cpu", None)])
def test_the_launchers_world_size_counts(banner, count):
    simulation = Simulation().write(f"{banner}\n{STEPS}")
    simulation.see(ProcessReading(simulation.now, frozenset({7}), 1.0, 0, 2**30, world=World(16, 2)))
    assert (simulation.view.gpu_count, simulation.view.peak_resident_bytes) == (count, 2**30)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_world_is_read_from_a_ranks_environment():
    environment = os.environ | {"WORLD_SIZE": "16", "LOCAL_WORLD_SIZE": "8"}
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as rank:
        rank.stdin.write(b"started\n")
        rank.stdin.flush()
        rank.stdout.readline()
        assert Proc().world(rank.pid) == World(16, 2)
