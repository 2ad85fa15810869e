from math import nan

import pytest

from stepwatch.errors import ErrorCounters
from stepwatch.runs.events import Figures, Report
from stepwatch.runs.tracker import LogTracker
from support.core import START, log_file

STEPS = "epoch 3 step 10/20 loss 0.52\nepoch 3 step 20/20 loss 0.51\n"


def handed_on(text, field):
    """The values of this field in the events that the text brings."""
    values = []

    def note(event):
        if isinstance(event, Report | Figures) and getattr(event.record, field) is not None:
            values.append(getattr(event.record, field))

    errors = ErrorCounters()
    LogTracker(log_file(), note, [], errors).feed(text.encode(), START, live=False)
    assert not errors.errors
    return values


@pytest.mark.parametrize("before", ["", STEPS])
@pytest.mark.parametrize(
    "line",
    [
        "Epoch time: 124.0 s",
        "The epoch took 124.00 seconds",
        "epoch 3 done in 2m 4s",
        "Epoch 3 finished in 2 minutes 4 seconds",
        "Epoch 3/9 (124.0s) loss 0.41",
        "Epoch 3 | loss 0.41 | val loss 0.62 | Time: 124.0s",
        "Epoch 3 loss=0.41 elapsed=0:02:04",
        "Epoch 3 loss 0.41 total time 900.5s, time 124s, eta 744s",
        "Epoch 3, loss: 0.41, training time is 124.0",
        "Time needed for one epoch 124.0 sec",
        "It took 124.0 seconds for this epoch",
        "Epoch 3 -- train: 0.41 val: 0.62 (124s)",
        "Epoch: [3] Total time: 0:02:04",
        "| end of epoch 3 | time: 124.00s | valid loss 5.12 |",
        "epoch 3 loss 0.41 124.0 s/epoch",
        "Epoch 3\nloss: 0.41 time: 124.0",
        '{"epoch": 3, "train_loss": 0.41, "epoch_time": 124.0}',
    ],
)
def test_an_epochs_time_is_handed_on(before, line):
    assert handed_on(f"{before}{line}\n", "epoch_seconds") == [124]


@pytest.mark.parametrize(
    "line",
    [
        "Epoch 3 validation loss 0.62 time 12.0s",
        "Epoch 3 loss 0.41 eval time 12.0s",
        "Epoch 3 loss 0.41 ETA 0:12:00",
        "Epoch 3 loss 0.41 data time 0.2s",
        "Epoch 3 step 20 loss 0.41 time 0.2s",
        "Saved the checkpoint of epoch 3 in 1.2s",
        "INFO - 0:02:42 - epoch 3 loss 0.41",
    ],
)
def test_another_duration_is_not_an_epochs_time(line):
    assert handed_on(f"{line}\n", "epoch_seconds") == []


def test_a_time_below_each_epochs_line_is_that_epochs_and_one_below_the_last_is_not():
    epochs = [f"Epoch {epoch} loss 0.41\n" for epoch in (1, 2, 3)]
    assert handed_on("".join(f"{line}Time: 124.0s\n" for line in epochs), "epoch_seconds") == [124, 124]
    assert handed_on("".join(epochs) + "Training time: 372.0s\n", "epoch_seconds") == []


@pytest.mark.parametrize(
    ("line", "losses"),
    [
        ("val_loss nan", [nan]),
        ("Validation loss: 0.62", [0.62]),
        ("Test set: Average loss: 0.62, Accuracy: 91/100", [0.62]),
        ("Epoch 3 train loss 0.41 val loss 0.62", [0.62]),
        ("epoch 3 val_box_loss 0.11 val_loss 0.62", [0.62]),
        ("{'eval_loss': 0.62, 'eval_runtime': 3.1, 'epoch': 3.0}", [0.62]),
        ("Best val loss so far: 0.58", []),
        ("val_acc 0.91 val_loss_scale 2.0", []),
    ],
)
def test_a_held_out_loss_is_handed_on(line, losses):
    assert handed_on(f"{STEPS}{line}\n", "held_out_loss") == pytest.approx(losses, nan_ok=True)


@pytest.mark.parametrize(
    ("line", "gibibytes"),
    [
        ("step:30 - loss:0.41 - perf/cpu_memory_used_gb:12.5", [12.5]),
        ("RSS: 512 MB", [0.5]),
        ("step 30 loss 0.41 | GPU mem 9.4GB | CPU mem 12.5GB", [12.5]),
        ("step 30 loss 0.41 GPU RAM: 9.4GB", []),
        ("step 30 loss 0.41 RAM: 41%", []),
        ("Available RAM: 64 GB", []),
    ],
)
def test_host_memory_is_handed_on(line, gibibytes):
    assert handed_on(f"{STEPS}{line}\n", "host_memory_bytes") == [amount * 2**30 for amount in gibibytes]
