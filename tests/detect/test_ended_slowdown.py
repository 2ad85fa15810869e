"""A slowdown keeps its cause when it ends, though the GPUs and the processes recover before the log shows it."""

import pytest

from stepwatch.gpus.readings import GpuProcess
from support.cards import HEALTHY as COOL
from support.cards import HOT, Node
from support.core import Simulation
from support.logs import steps
from support.nvml import GIB
from support.stacks import HEALTHY, STATISTICS, SampledJob


def report(node, count, seconds, every):
    """`count` reports, each after `every` steps."""
    first, node.step = node.step + every, node.step + count * every
    return node.play(steps(first, node.step, seconds, every=every, total=100_000), seconds * every)


def heat(card):
    card.values |= HOT


def share(card):
    card.processes.append(GpuProcess(7, GIB, 0.45))


def relieve(card):
    card.values |= COOL | {"clock_event_active:sw_thermal": 0, "temperature_celsius:gpu": 60}
    del card.processes[1:]


@pytest.mark.parametrize("every", [1, 20])
@pytest.mark.parametrize("lag", [0, 15], ids=["the log follows at once", "the log prints a moving mean"])
@pytest.mark.parametrize(
    ("trouble", "cause", "clause"),
    [(heat, "gpu_throttled", "too hot (91 °C) and runs at 1,005 MHz"), (share, "gpu_shared", "shared with process 7")],
)
def test_a_cause_on_the_gpu_is_kept(trouble, cause, clause, lag, every):
    node = report(Node().launch(0), 60, 1, every)
    trouble(node.cards[0])
    report(node, 40, 2, every)
    relieve(node.cards[0])
    finding = report(report(node, lag, 2, every), 40, 1, every).finding("slowdown")

    assert (finding["has_recovered"], finding["details"]["cause"]) == (True, cause)
    assert clause in finding["summary"]


def test_it_is_kept_when_the_run_leaves_its_gpu_and_then_says_that_it_has_finished():
    node = Node().launch(0).train(60)
    heat(node.cards[0])
    relieve(node.train(40, 2).cards[0])
    finding = node.wait(20).die("Training finished\n").finding("slowdown")

    assert (node.run["state"], finding["details"]["cause"]) == ("finished", "gpu_throttled")


def test_it_is_given_up_when_the_steps_stay_slow_without_it():
    node = Node().launch(0).train(60)
    heat(node.cards[0])
    relieve(node.train(40, 2).cards[0])

    assert node.train(40, 2).finding("slowdown")["details"]["cause"] == "compute"


class SparseJob(SampledJob):
    """It prints every 300th step, which is every half minute while it is healthy."""

    _printed = 0

    def write(self, text, *more, **options):
        if self._steps < self._printed + 300:
            return self
        self._printed = self._steps
        return super().write(text, *more, **options)


def test_a_wait_for_a_cpu_is_kept():
    job = SparseJob().train(900, HEALTHY)
    job.cpu_wait = 0.5
    job.train(1200, {where: 2 * seconds for where, seconds in HEALTHY.items()}).cpu_wait = 0.0
    finding = job.train(900, HEALTHY).finding("slowdown")

    assert (finding["has_recovered"], finding["details"]["cause"]) == (True, "cpu_contention")


def test_a_function_is_kept():
    job = SparseJob().train(900, HEALTHY).train(1200, HEALTHY | {STATISTICS: 0.1})
    finding = job.train(900, HEALTHY).finding("slowdown")

    assert (finding["has_recovered"], finding["details"]["function"]) == (True, "update_statistics")


def test_the_figures_are_those_of_the_trouble_and_hold_no_forecast():
    simulation = Simulation().play(steps(1, 150, total=9000), 0.4).play(steps(151, 300, 0.9, 0.5, total=9000), 0.9)
    simulation.play(steps(301, 400, total=9000), 0.4)

    assert simulation.finding("slowdown")["summary"] == (
        "Steps have slowed by 125% since step 151, from 400 ms to 900 ms; the wait for data grew from 10 ms to 500 ms."
    )
    assert simulation.finding("data_bound")["summary"] == "56% of each step goes to waiting for data: 500 ms of 900 ms."
