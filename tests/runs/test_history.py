import json
from math import isnan

import pytest

from stepwatch.runs.history import POINTS, History
from support.core import Simulation
from support.logs import OUT_OF_MEMORY, steps


def history_of(text):
    return Simulation().write(text, live=False).view.history


def test_thinning_keeps_the_time_of_every_step():
    text = "".join(steps(step, step, 0.4 if step % 7 else 2.0, 0.1) for step in range(1, 7001))
    history = history_of(text)
    stretches, last = history.stretches(), history.points()[-1].step
    assert POINTS / 2 <= len(stretches) == len(history.points()) < POINTS
    assert sum(one.steps for one in stretches) == pytest.approx(last)
    assert sum(one.spike_seconds for one in stretches) == pytest.approx(2.0 * (last // 7))
    assert sum(one.usual_seconds for one in stretches) == pytest.approx(0.4 * (last - last // 7))
    assert sum(one.usual_data_seconds + one.spike_data_seconds for one in stretches) == pytest.approx(0.1 * last)


def test_the_latest_samples_of_a_long_stretch_stand_for_all_of_it(monkeypatch):
    monkeypatch.setattr("stepwatch.runs.stretches.MAX_SAMPLES", 4)
    history = history_of(steps(1, 3000, 0.4) + steps(3001, 6000, 0.5))
    last = history.points()[-1].step
    assert sum(one.seconds for one in history.stretches()) == pytest.approx(1200 + 0.5 * (last - 3000), rel=0.002)


def test_a_stretch_never_spans_two_attempts():
    history = history_of(steps(1, 1003, 0.4) + OUT_OF_MEMORY + steps(801, 2000, 0.5))
    pairs = zip(history.points(), history.stretches(), strict=True)
    assert {(point.attempt, round(one.seconds / one.steps, 3)) for point, one in pairs} == {(1, 0.4), (2, 0.5)}


def test_a_run_without_steps_has_its_epochs_timed():
    stretches = history_of("".join(f"Epoch {n}/9 loss 0.5 time 31.0s\n" for n in range(1, 10))).stretches()
    assert {one.seconds / one.steps for one in stretches if one.steps} == {31}


def test_a_saved_history_comes_back_and_may_lack_a_column():
    history = history_of(steps(1, 1000, noise=0.1))
    saved = json.loads(json.dumps(history.save()))
    again = History.from_saved(saved)
    assert again.column("step") == history.column("step")
    assert [one.seconds for one in again.stretches()] == pytest.approx([s.seconds for s in history.stretches()], 1e-5)
    del saved["stretches"]["loss"]
    assert all(isnan(one.loss) for one in History.from_saved(saved).stretches())
    assert History.from_saved(History().save()) == History()


def test_times_that_were_taken_from_arrival_are_restored():
    text = "".join(f"step {step} loss 0.5\n" for step in range(1, 41))
    watched, read_again = Simulation().play(text, 2).view.history, history_of(text)
    assert not any(one.steps for one in read_again.stretches())
    restored = read_again.with_stretch_times(watched.save_stretch_times())
    assert sum(one.seconds for one in restored.stretches()) == sum(one.seconds for one in watched.stretches()) > 70
