"""What was seen arriving is new, whatever its timestamp says."""

from datetime import UTC, datetime

import pytest

from support.cards import Node, xid
from support.core import START, Simulation
from support.logs import OUT_OF_MEMORY, steps

WRONG = pytest.mark.parametrize("error", [-240 * 86_400, -8 * 3600, 8 * 3600], ids=["months", "west", "east"])


def stamped(text, at, gap=0):
    lines = enumerate(text.splitlines(keepends=True), 1)
    return "".join(f"{datetime.fromtimestamp(at + gap * n, UTC):%Y-%m-%d %H:%M:%S} {line}" for n, line in lines)


@WRONG
def test_a_failure_alerts_and_is_dated_by_its_arrival(error):
    simulation = Simulation().write(stamped(steps(1, 9, 1.0), START + error - 9, 1), live=False)
    simulation.wait(5).write(stamped(OUT_OF_MEMORY, START + error + 5)).wait(20)
    assert simulation.published == ["gpu_out_of_memory"]
    assert simulation.finding("gpu_out_of_memory")["started_at"] == START + 5


@WRONG
def test_a_slowdown_is_dated_by_its_arrival(error):
    simulation = Simulation().play(stamped(steps(1, 100, 1.0), START + error, 1), 1)
    simulation.play(stamped(steps(101, 150, 2.0), START + error + 100, 2), 2)
    assert simulation.finding("slowdown")["started_at"] == pytest.approx(START + 100, abs=2)


@WRONG
def test_an_xid_is_joined_to_a_death_in_another_time_zone(error):
    node = Node().launch(0).train(10).hear(xid(79))
    node.die(stamped("RuntimeError: CUDA error: unspecified launch failure\n", node.now + error))
    assert node.run["findings"][0]["details"]["xid"] == 79


def test_a_stamp_is_believed_where_a_buffer_may_have_held_its_line():
    simulation = Simulation().play(steps(1, 9, 1.0), 1).write(stamped(OUT_OF_MEMORY, START - 300)).wait(20)
    assert simulation.finding("gpu_out_of_memory")["started_at"] == START - 300
