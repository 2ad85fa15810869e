"""A restart or a step of the wall clock changes nothing in what people are told."""

import pytest

from support.logs import OUT_OF_MEMORY, steps
from support.world import World

HOUR = 3600
NAME = "exp/train.log"


def set_clock(seconds):
    def mishap(world):
        world.clock_step += seconds
        return world

    return mishap


MISHAPS = {
    "nothing": lambda world: world,
    "a restart": lambda world: world.stop().start(),
    "a kill": lambda world: world.kill().start(),
    "the clock set back": set_clock(-HOUR),
    "the clock set forward": set_clock(HOUR),
    "the clock set back with no daemon": lambda world: set_clock(-HOUR)(world.kill()).start(),
    "the clock set forward with no daemon": lambda world: set_clock(HOUR)(world.kill()).start(),
}


@pytest.fixture(params=MISHAPS.values(), ids=MISHAPS)
def mishap(request):
    return request.param


@pytest.fixture
def world(tmp_path, endpoint):
    return World(tmp_path, notify=f"json://{endpoint.address}/", notify_finished=True).wait(1)


@pytest.mark.parametrize("seconds", [3, 30], ids=["while it settles", "once it is told"])
def test_a_failure_is_told_once_and_in_time(world, endpoint, mishap, seconds):
    mishap(world.play(steps(1, 10, 1.0)).write(OUT_OF_MEMORY).wait(seconds)).wait(9)
    assert endpoint.headings == [f"Out of GPU memory: {NAME}"]
    world.wait(30)
    assert len(endpoint.accepted) == 1


def test_what_waits_for_a_receiver_is_told_once_and_is_not_called_late(world, endpoint, mishap):
    endpoint.status = 503
    mishap(world.play(steps(1, 10, 1.0)).write(OUT_OF_MEMORY).wait(12)).wait(2)
    endpoint.status = 200
    world.wait(3)
    assert endpoint.headings == [f"Out of GPU memory: {NAME}"]
    world.wait(30)
    assert len(endpoint.accepted) == 1 and "That was" not in endpoint.text


@pytest.mark.parametrize("seconds", [2, 20], ids=["before it is told", "after"])
def test_a_finish_is_told_once(world, endpoint, mishap, seconds):
    mishap(world.play(steps(1, 10, 1.0, total=10)).wait(seconds)).wait(30)
    assert endpoint.headings == [f"Finished: {NAME}"]


def test_a_slow_loader_has_one_beginning_and_one_ending_with_its_true_length(world, endpoint, mishap):
    world.play(steps(1, 80, 1.0)).play(steps(81, 140, 2.0, 1.0), 2)
    mishap(world).play(steps(141, 170, 2.0, 1.0), 2).play(steps(171, 260, 1.0))
    assert endpoint.headings == [f"Slowdown: {NAME}", f"Resolved: Slowdown: {NAME}"]
    assert endpoint.titles[1].endswith("lasted 3.28 min, 90 s lost")


def move(world, is_down):
    if is_down:
        world.stop()
    (world.logs / "exp").rename(world.logs / "new")
    return world.start() if is_down else world


@pytest.mark.parametrize("is_down", [False, True], ids=["watched", "while the daemon is down"])
def test_a_finish_is_not_told_again_when_the_run_is_moved(world, endpoint, is_down):
    move(world.play(steps(1, 10, 1.0, total=10)).wait(30), is_down).wait(30)
    assert endpoint.headings == [f"Finished: {NAME}"]
    world.play(steps(1, 10, 1.0, total=10), name="new/train.log").wait(30)
    assert endpoint.headings[1:] == ["Finished: new/train.log"]


@pytest.mark.parametrize("is_down", [False, True], ids=["watched", "while the daemon is down"])
def test_a_run_that_is_moved_while_slow_has_its_true_ending_under_its_new_name(world, endpoint, is_down):
    world.play(steps(1, 100, 1.0)).play(steps(101, 170, 2.0), 2)
    move(world, is_down).play(steps(171, 400, 1.0), name="new/train.log")
    assert endpoint.headings == [f"Slowdown: {NAME}", "Resolved: Slowdown: new/train.log"]
