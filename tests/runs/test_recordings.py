"""Real jobs, replayed as their bytes arrived. recordings/record.py makes them."""

import json
from pathlib import Path

import pytest

from support.core import START, Simulation


@pytest.mark.parametrize("trainer", ["huggingface", "lightning", "keras"])
def test_a_real_job_is_timed_as_its_own_clock_timed_it(trainer):
    path = Path(__file__).with_name("recordings") / f"{trainer}.jsonl"
    truth, *arrivals = map(json.loads, path.read_text(encoding="utf-8").split("\n")[:-1])
    simulation = Simulation()
    for seconds, text in arrivals:
        simulation.wait(START + seconds - simulation.now).write(text)
    run = simulation.wait(15).run
    assert (run["format"], run["state"], run["attempt"], run["step"]) == (trainer, "finished", 1, 80)
    assert run["median_step_seconds"] == pytest.approx(truth["step_seconds"], rel=0.05)
    assert run["findings"] == []
    assert simulation.view.loss is not None
