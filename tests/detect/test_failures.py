import pytest

from support.cards import Node
from support.core import Simulation, check
from support.logs import CUDA_FAULT, HANDLED, OUT_OF_MEMORY, steps, traceback

BEFORE, AFTER = steps(1, 20, total=100), steps(21, 40, total=100)
PREEMPTED = "slurmstepd: error: *** JOB 7 ON a CANCELLED AT 2026-01-01T00:00:00 DUE TO PREEMPTION ***\n"


@pytest.mark.parametrize(
    "error",
    [
        HANDLED,
        traceback("OSError: image file is truncated"),
        "CUDA out of memory. Tried to allocate 2.00 GiB\n",
        "eval.sh: line 3:  4242 Segmentation fault      (core dumped) python score.py\n",
        "job.sh: line 9:  4242 Terminated              nvidia-smi -l 5\n",
        "The model wrote:\nthis means that an illegal memory access was encountered\n",
    ],
    ids=["handler", "handler at the top", "printed", "a child's death", "a helper's end", "sample text"],
)
def test_an_error_after_which_steps_go_on_is_no_finding(error):
    simulation = check(BEFORE + error + AFTER)
    assert (simulation.kinds, simulation.run["attempt"]) == ([], 1)


def test_a_traceback_printed_while_importing_is_no_earlier_attempt():
    simulation = check(traceback("ImportError: no apex") + "Loading checkpoint base.pt\n" + BEFORE)
    assert (simulation.kinds, simulation.run["attempt"]) == ([], 1)


def test_a_search_for_a_batch_size_may_start_the_steps_over():
    assert check(steps(1, 5) + HANDLED + BEFORE).kinds == []


def test_a_job_that_says_it_recovered_is_believed_before_any_step():
    assert check("CUDA out of memory. Tried to allocate 2.00 GiB\nAutoBatch: Using batch-size 4\n").kinds == []


def test_a_printed_error_is_outlived_by_a_long_evaluation():
    assert check(BEFORE + "CUDA out of memory.\n" + "scored an image\n" * 400).kinds == []


@pytest.mark.parametrize("between", ["", "Resuming from checkpoint 20\n"])
def test_steps_after_a_death_are_a_new_attempt(between):
    simulation = check(BEFORE + (traceback("KeyError: 1") if between else CUDA_FAULT) + between + AFTER)
    (finding,) = simulation.run["findings"]
    assert (simulation.run["attempt"], finding["active"], simulation.run.get("root_cause")) == (2, False, None)


def test_a_dying_job_may_report_once_more():
    assert check(BEFORE + OUT_OF_MEMORY + steps(21, 21, total=100)).run["root_cause"] == "gpu_out_of_memory"


def test_a_fault_at_exit_does_not_undo_a_finished_run_but_a_failed_save_does():
    done = steps(1, 100, total=100) + "Training completed. Do not forget to share your model\n"
    assert check(done + "Segmentation fault (core dumped)\n").run["state"] == "finished"
    assert check(done + traceback("OSError: [Errno 28] No space left on device")).kinds == ["disk_full"]


def test_a_script_may_end_its_helpers_after_the_last_step():
    assert check(steps(1, 100, total=100) + "Terminated\n").run["state"] == "finished"


def test_lsf_puts_the_ending_above_the_output():
    report = "TERM_RUNLIMIT: job killed after reaching LSF run time limit.\nThe output (if any) follows:\n"
    simulation = check(report + BEFORE)
    assert simulation.finding("preempted")["summary"] == "The run reached its time limit after step 20."
    assert simulation.run["attempt"] == 1


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("out", "err", "kinds"),
    [
        (BEFORE, OUT_OF_MEMORY, ["gpu_out_of_memory"]),
        (steps(1, 100, total=100), HANDLED, []),
        (
            "".join(f"2025-12-31 23:{n}:00 {steps(n, n)}" for n in range(10, 50)),
            "2025-12-31 23:20:00 CUDA out of memory\n",
            [],
        ),
    ],
    ids=["died", "finished", "stepped later"],
)
def test_an_old_error_file_is_weighed_against_the_steps_beside_it(out, err, kinds, order):
    simulation = Simulation()
    for text, name in [(out, "slurm-7.out"), (err, "slurm-7.err")][::order]:
        simulation.write(text, name, live=False)
    assert simulation.wait(1).kinds == kinds


def test_a_death_is_published_within_ten_seconds():
    simulation = Simulation().play(BEFORE, 30).write(OUT_OF_MEMORY)
    assert simulation.published == []
    assert simulation.wait(10).published == ["gpu_out_of_memory"]


def test_an_error_that_may_have_been_handled_waits_for_three_reports():
    simulation = Simulation().play(steps(1, 20, 30), 30).write(HANDLED)
    assert simulation.wait(80).published == []
    assert simulation.wait(20).published == ["gpu_out_of_memory"]


def test_a_handled_error_at_the_start_waits_while_the_job_goes_on_writing():
    simulation = Simulation().write(HANDLED).play("caching images\n" * 10, 40)
    assert simulation.published == []
    assert simulation.play(BEFORE, 0.4).kinds == []


def test_steps_in_the_schedulers_grace_period_are_no_new_attempt():
    simulation = Simulation().play(BEFORE, 0.4).write(PREEMPTED).play(AFTER, 0.4).wait(10)
    assert (simulation.published, simulation.run["attempt"]) == (["preempted"], 1)


def test_a_warning_does_not_hide_a_stall():
    simulation = Simulation().play(BEFORE, 0.4).write("WARNING: CUDA out of memory\n").wait(3 * 3600)
    assert simulation.kinds == ["stall"]


@pytest.mark.parametrize(
    ("text", "state"),
    [(steps(21, 100, total=100), "finished"), (steps(21, 21, total=100) + OUT_OF_MEMORY, "failed")],
    ids=["the last step", "a step and a death"],
)
def test_an_ending_shows_as_soon_as_it_is_read(text, state):
    assert Simulation().play(BEFORE, 0.4).wait(5).write(text).run["state"] == state


def test_an_error_that_may_have_been_handled_is_listed_as_soon_as_it_is_read():
    simulation = Simulation().play(BEFORE, 0.4).write(steps(21, 21, total=100) + HANDLED)
    assert (simulation.kinds, simulation.run["state"]) == (["gpu_out_of_memory"], "running")


@pytest.mark.parametrize(
    ("error", "state", "kinds"),
    [(HANDLED, "finished", []), (OUT_OF_MEMORY, "failed", ["gpu_out_of_memory"])],
    ids=["handled", "a death"],
)
def test_saying_that_training_is_complete_dismisses_an_error_but_not_a_death(error, state, kinds):
    simulation = check(BEFORE + error + "Training complete.\n")
    assert (simulation.run["state"], simulation.kinds) == (state, kinds)


@pytest.mark.parametrize(
    ("line", "error", "name"),
    [
        ("[rank0]: step {} loss 1.5\n", "[rank1]: CUDA out of memory. Tried to allocate 2.00 GiB\n", "job.out"),
        ("step {} loss 1.5\n", HANDLED, "job.err"),
        ("\rEpoch 1:  1%| | {}/900 [00:10<14:00,  1.00it/s, loss=1.5]\n", HANDLED, "job.out"),
    ],
    ids=["of another rank", "in another file", "that are a bar's frames"],
)
def test_it_takes_three_reports_to_dismiss_an_error_if_they_may_be_a_dying_jobs(line, error, name):
    simulation = Simulation().write("".join(map(line.format, range(1, 11))), "job.out").write(error, name).wait(10)
    assert simulation.write(line.format(11) + line.format(12), "job.out").kinds == ["gpu_out_of_memory"]
    assert simulation.write(line.format(13), "job.out").kinds == []


def test_a_failure_is_held_from_the_last_error_of_its_cascade():
    simulation = Simulation().play(BEFORE, 0.4).write(OUT_OF_MEMORY).wait(600)
    simulation.write(traceback("RuntimeError: NCCL error: unhandled system error", prefix="[rank1]: "))
    assert simulation.wait(880).published == ["gpu_out_of_memory"]
    assert simulation.wait(40).published == []


def test_an_error_that_may_have_been_handled_is_believed_once_the_processes_have_gone():
    assert Node().launch(0).train(5, 30).die(HANDLED).published == ["gpu_out_of_memory"]


def test_a_death_waits_for_three_reports_while_the_processes_live():
    node = Node().launch(0).train(5, 30).write(OUT_OF_MEMORY)
    assert (node.wait(80).run["state"], node.published) == ("running", [])
    assert (node.wait(20).run["state"], node.published) == ("failed", ["gpu_out_of_memory"])


@pytest.mark.parametrize("cores", [1.0, 0.0], ids=["busy", "idle"])
def test_an_error_before_the_first_step_waits_ten_minutes_while_the_processes_live(cores):
    node = Node().launch(0).write(HANDLED)
    node.cores = (cores, 0.0)
    assert node.wait(580).published == []
    assert node.wait(40).published == ["gpu_out_of_memory"]
