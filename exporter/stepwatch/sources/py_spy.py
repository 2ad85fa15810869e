"""Samples one process's Python stacks with py-spy. It never stops the process, and never reads its local variables."""

import json
import os
import select
import shutil
import signal
import subprocess
import sys
import sysconfig
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from stepwatch.stacks.sampling import Counts, Frame, Problem

YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
GRACE_SECONDS = 10.0  # beyond the time asked for, after which py-spy counts as hung
MAX_OUTPUT_BYTES = 16 * 2**20  # a thousand threads with deep stacks stay below it
TRIAL_RATE = 10  # samples a second, where all that is asked is whether there are any
MAX_TEXT = 300  # characters of a function's name or of a file's
# `--idle` keeps the threads that wait, which are the ones of interest. The format keeps threads and names apart.
OPTIONS = ("--nonblocking", "--idle", "--full-filenames", "--format", "speedscope")
# py-spy's words for what went wrong.
NOT_PERMITTED = ("Permission Denied", "Operation not permitted", "Permission denied")
NOT_UNDERSTOOD = ("python version", "Unsupported version", "python interpreter", "interpreter address")

_running: set[int] = set()  # the pids of our own py-spy processes, until just before they are reaped

# They are looked up here, because sysconfig may raise if two threads are the first to call it.
_SCRIPT_FOLDERS = sysconfig.get_path("scripts"), sysconfig.get_path("scripts", "posix_user")


class Recording(NamedTuple):
    threads: tuple[Counts, ...] = ()  # none if there was a problem, or the process has ended
    problem: Problem | None = None
    cpu_seconds: float = 0.0  # that py-spy used
    complaint: str = ""  # the first line of its error


def program() -> str | None:
    """pip puts it beside stepwatch's own command, in a folder that need not be on the PATH."""
    folders = *_SCRIPT_FOLDERS, *os.get_exec_path()
    return shutil.which("py-spy", path=os.pathsep.join(folders))


def record(pid: int, seconds: int, rate: int) -> Recording:
    """Blocks for about `seconds`, in which it takes `rate` samples a second at random moments."""
    if not (path := program()):
        return Recording(problem="failed")
    # In memory, so that a full disk does not matter.
    with open(os.memfd_create("stacks"), "rb") as output, open(os.memfd_create("errors"), "rb") as errors:
        arguments = "--duration", str(seconds), "--rate", str(rate), "--pid", str(pid)
        command = [path, "record", *OPTIONS, *arguments, "--output", f"/proc/self/fd/{output.fileno()}"]
        cpu_seconds = _run(command, output, errors, seconds + GRACE_SECONDS)
        errors.seek(0)
        said, threads = errors.read(MAX_OUTPUT_BYTES).decode(errors="replace"), _threads(output.read(MAX_OUTPUT_BYTES))
    if threads is None:
        return Recording((), _problem(pid, said), cpu_seconds, said.strip().partition("\n")[0])
    return Recording(threads, None, cpu_seconds)


def try_out() -> Recording:
    """Samples a Python of our own. Like a job, it is no descendant of py-spy."""
    command = sys.executable, "-c", "print(flush=True); input()"
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as python:
        assert python.stdout
        python.stdout.readline()
        recording = record(python.pid, seconds=1, rate=TRIAL_RATE)
        python.kill()
    return recording


def end_all() -> None:
    """So that no py-spy outlives the daemon."""
    for pid in list(_running):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def refusal(pid: int) -> Problem:
    """Why the kernel does not let this user read the process."""
    if os.geteuid() not in (0, os.stat(f"/proc/{pid}").st_uid):
        return "other_user"
    return "yama" if YAMA.exists() and YAMA.read_text().strip() != "0" else "denied"


def _run(command: list[str], output: IO[bytes], errors: IO[bytes], limit: float) -> float:
    """Returns the CPU time that it used. A session of its own keeps the terminal's Ctrl-C from it."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=quiet, stdout=subprocess.PIPE, stderr=errors, pass_fds=[output.fileno()], start_new_session=True
    ) as process:
        # Its output is a few lines, which fit the pipe. The pipe is only there to show when it has ended.
        ending = select.poll()
        ending.register(process.stdout or quiet, select.POLLHUP)
        _running.add(process.pid)
        if not ending.poll(limit * 1000):
            process.kill()
        _running.discard(process.pid)
        usage = os.wait4(process.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime


def _threads(output: bytes) -> tuple[Counts, ...] | None:
    """None if py-spy wrote nothing, or not all."""
    try:
        recorded = json.loads(output)
    except ValueError:
        return None
    frames = [
        Frame(frame["name"][:MAX_TEXT], frame["file"][-MAX_TEXT:], frame["line"])
        for frame in recorded["shared"]["frames"]
    ]
    counted = (Counter(map(tuple, filter(None, thread["samples"]))) for thread in recorded["profiles"])
    return tuple(
        {tuple(frames[index] for index in stack): count for stack, count in counts.items()}
        for counts in counted
        if counts
    )


def _problem(pid: int, said: str) -> Problem | None:
    try:
        os.readlink(f"/proc/{pid}/exe")
    except (FileNotFoundError, ProcessLookupError):
        return None  # it has ended
    except PermissionError:
        return refusal(pid)
    if any(words in said for words in NOT_PERMITTED):
        return refusal(pid)
    return "unknown_python" if any(words in said for words in NOT_UNDERSTOOD) else "failed"
