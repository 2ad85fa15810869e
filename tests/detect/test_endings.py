"""How an episode ended, and what it cost."""

import pytest

from support.core import Simulation, check
from support.logs import OUT_OF_MEMORY, steps

SLOW = steps(1, 100, 1.0, total=400) + steps(101, 200, 1.5, total=400)
WAITING = steps(1, 200, 1.0, data=0.6, total=400)


def episode(simulation, kind):
    (finding,) = [finding for finding in simulation.analyzer.findings if finding.kind == kind]
    return finding


@pytest.mark.parametrize(
    ("rest", "has_recovered", "lost"),
    [
        (steps(201, 400, 1.0, total=400), True, 50),
        (steps(201, 400, 1.5, total=400), False, 150),
        (OUT_OF_MEMORY, False, 50),
        (steps(150, 400, 1.0, total=400), False, 50),
    ],
    ids=["recovers", "finishes", "dies", "is restarted"],
)
def test_a_slowdown_has_recovered_only_if_the_steps_became_quick_again(rest, has_recovered, lost):
    finding = episode(check(SLOW + rest), "slowdown")
    assert (finding.active, finding.has_recovered) == (False, has_recovered)
    assert finding.details["lost_seconds"] == pytest.approx(lost)


@pytest.mark.parametrize(("later_wait", "has_recovered", "lost"), [(0.01, True, 120), (0.6, False, 240)])
def test_the_wait_for_data_is_what_a_data_bound_run_loses(later_wait, has_recovered, lost):
    finding = episode(check(WAITING + steps(201, 400, 1.0, data=later_wait, total=400)), "data_bound")
    assert (finding.active, finding.has_recovered) == (False, has_recovered)
    assert finding.details["lost_seconds"] == pytest.approx(lost, abs=1)


@pytest.mark.parametrize(("rest", "has_recovered"), [(steps(61, 61, 1.0), True), (OUT_OF_MEMORY, False)])
def test_a_stall_has_recovered_only_if_a_step_came(rest, has_recovered):
    simulation = Simulation().play(steps(1, 60, 1.0), 1.0).wait(2000).write(rest).wait(20)
    finding = episode(simulation, "stall")
    assert (finding.active, finding.has_recovered) == (False, has_recovered)
    assert finding.details["lost_seconds"] == pytest.approx(2000, abs=11)
