import pytest

from support.core import Simulation, check
from support.logs import HANDLED, steps, traceback

BEFORE, AFTER = steps(1, 20, total=100), steps(21, 40, total=100)
NO_MODULE = "ModuleNotFoundError: No module named 'flash'"
CAUGHT = traceback("OSError: bad shard", top="read")
IN_LIBRARY = traceback(NO_MODULE).replace("/home/ada/train.py", "/env/site-packages/fast/ops.py")
NUMPY = (
    "We expect that some modules will need time to support NumPy 2.\n\n"
    'Traceback (most recent call last):  File "/home/ada/train.py", line 1, in <module>\n    import net\n'
    '  File "/home/ada/net.py", line 2, in <module>\n    import cv\nAttributeError: _ARRAY_API not found\n'
)
CAUGHT_TRACEBACKS = {
    "a test of what is installed": traceback(NO_MODULE, top="is_flash_available"),
    "a library's import": IN_LIBRARY,
    "logged as a warning": "2026-01-01 00:00:00 WARNING could not read a shard\n" + CAUGHT,
    "announced": "Reading failed, retrying\n" + CAUGHT,
    "answered": CAUGHT + "\nSkipping shard 7\n",
    "a stack only": NUMPY,
}


def harmless(text):
    return [message["kind"] for message in check(text).run.get("harmless", [])]


@pytest.mark.parametrize("text", CAUGHT_TRACEBACKS.values(), ids=CAUGHT_TRACEBACKS)
def test_a_caught_traceback_is_no_crash_even_where_the_log_ends(text):
    assert check(text).kinds == check(BEFORE + text).kinds == []
    assert Simulation().play(BEFORE, 0.4).play(text, 1).wait(90).published == []


@pytest.mark.parametrize("text", CAUGHT_TRACEBACKS.values(), ids=CAUGHT_TRACEBACKS)
def test_a_real_crash_after_a_caught_traceback_is_told(text):
    assert check(BEFORE + text + traceback("KeyError: 1")).finding("crash")["evidence"][1] == "KeyError: 1"


@pytest.mark.parametrize(
    "text",
    [
        traceback(NO_MODULE),
        traceback(NO_MODULE, top="main"),
        "WARNING could not read a shard\n" + traceback("OSError: bad shard"),
        "WARNING the learning rate is high\n" + CAUGHT,
        "ERROR training failed\n" + CAUGHT,
        "net.py:3: UserWarning: cannot fuse, falling back\n" + CAUGHT,
        traceback("OSError: bad shard") + "Skipping the upload\n",
        CAUGHT + "Consider skipping it\n",
    ],
)
def test_a_traceback_with_no_such_sign_is_a_crash(text):
    assert check(BEFORE + text).kinds == ["crash"]


def test_a_message_that_is_harmless_when_caught_is_a_crash_when_not():
    exception = "triton.runtime.errors.OutOfResources: out of resource: shared memory, Required: 9"
    assert check(BEFORE + traceback(exception)).finding("crash")["evidence"][1] == exception


def test_each_kind_of_harmless_message_is_told_once_and_is_no_finding():
    noise = "E cuda_{0}.cc:9] Unable to register cu{0} factory: Attempting to register factory for plugin\n"
    run = check(noise.format("DNN") + noise.format("FFT") + BEFORE).run
    assert [(message["kind"], message["line"]) for message in run["harmless"]] == [("registered_twice", 1)]
    assert run["findings"] == []


def test_an_error_is_harmless_only_once_the_job_has_gone_on():
    assert harmless(BEFORE + HANDLED) == []
    assert harmless(BEFORE + HANDLED + AFTER) == ["handled_error"]
    assert harmless(IN_LIBRARY + BEFORE) == ["optional_import"]


def test_skipped_steps_are_not_harmless_in_a_run_whose_scale_collapsed():
    skip = "Gradient overflow.  Skipping step, loss scaler 0 reducing loss scale to 8192.0\n"
    assert harmless(BEFORE + skip + AFTER) == ["overflow_skip"]
    assert harmless(BEFORE + skip + traceback("Exception: Current loss scale already at minimum")) == []
