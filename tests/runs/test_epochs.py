import pytest

from support.core import Simulation, check


def pace(simulation):
    counter = simulation.analyzer.run.counter
    return simulation.run.get("epoch_seconds"), counter.epochs.seconds_left(counter.position)


def stamped(minutes):
    return "".join(f"2026-01-01 10:{minute:02}:00 Epoch {n}/10 loss 0.5\n" for n, minute in minutes.items())


def test_timestamps_give_the_time_of_an_epoch_but_no_step_time():
    simulation = check(stamped({1: 0, 2: 2, 3: 4, 4: 6}))
    assert pace(simulation) == pytest.approx((120, 720))
    assert "median_step_seconds" not in simulation.run


def test_arrival_gives_it_too():
    text = "".join(f"Epoch {n}/10 loss 0.5\n" for n in (2, 4, 6))
    assert pace(Simulation().play(text, 60)) == pytest.approx((30, 120))


def test_text_that_was_already_in_the_file_gives_none():
    assert pace(check("Epoch 1/10 loss 0.5\nEpoch 2/10 loss 0.4\n")) == (None, None)


def test_a_restart_forgets_the_pace():
    assert pace(check(stamped({1: 0, 2: 2, 3: 4}) + stamped({1: 30, 2: 31})))[0] == 60


def test_a_count_of_samples_is_timed_from_one_epochs_first_report_to_the_next():
    lines = [
        f"Train Epoch: {epoch} [{n}/400 ({n // 4}%)]\tLoss: 0.5\n" for epoch in (1, 2, 3) for n in (0, 100, 200, 300)
    ]
    assert pace(Simulation().play("".join(lines[3:]), 10))[0] == pytest.approx(40)
