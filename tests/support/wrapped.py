"""Jobs under `stepwatch run`, through pipes or on a terminal."""

import fcntl
import os
import select
import signal
import struct
import subprocess
import sys
import termios
import textwrap
from contextlib import suppress

import psutil

from support.programs import PATIENCE, STEPWATCH, eventually

QUIET = {"STEPWATCH_KERNEL_LOG": os.devnull, "STEPWATCH_GPU_ENABLED": "false", "TERM": "xterm"}
UNSET = "PYTHONUNBUFFERED", "NO_COLOR", "RANK", "SLURM_PROCID"
# Every job has these. `wait_for` blocks until the test has made a file of that name.
PRELUDE = """
import os, signal, sys, time

def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.01)

def steps(first, last, loss=1.5):
    for step in range(first, last + 1):
        print(f"step {step}/1000 | loss {loss} | step_time 0.4s")
"""


def script(folder, code, name="train.py"):
    """The command of a Python job."""
    (folder / name).write_text(PRELUDE + textwrap.dedent(code))
    return [sys.executable, name]


def wrap(command, *flags):
    return [*STEPWATCH, "run", *map(str, flags), "--", *command]


def environment(extra=None):
    return {name: value for name, value in os.environ.items() if name not in UNSET} | QUIET | (extra or {})


def jobs_own(output):
    return b"".join(line for line in output.splitlines(keepends=True) if not line.startswith(b"stepwatch: "))


class Session:
    """A command in a session of its own. What it prints is gathered in `output` and `errors`."""

    def __init__(self, command, folder, env=None, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen(
            command, cwd=folder, env=environment(env), start_new_session=True, **pipes | options
        )
        self.folder, self.pid, self.output, self.errors = folder, self.process.pid, b"", b""
        self._open = {self.process.stdout: "output", self.process.stderr: "errors"}
        self._open.pop(None, None)

    def expect(self, text):
        eventually(lambda: self._read() or text in self.output + self.errors, f"{text} after {self.output[-300:]}")
        return self

    def allow(self, name):
        (self.folder / name).touch()
        return self

    def wait(self):
        """Returns the exit status, once nothing holds the output open."""
        eventually(lambda: self._read() or not self._open, "the end of the output")
        return self.process.wait(PATIENCE)

    def stop_reading(self):
        del self._open[self.process.stdout]
        self.process.stdout.close()

    @property
    def watcher(self):
        return self._child(lambda words: "stepwatch.wrapper.watcher" in words)

    @property
    def standby(self):
        return self._child(lambda words: "run" in words)

    @property
    def job(self):
        return self._child(lambda words: not any("stepwatch" in word for word in words[1:]))

    def kill(self):
        with suppress(psutil.NoSuchProcess):
            for process in psutil.Process(self.pid).children(recursive=True) if self.process.poll() is None else ():
                process.kill()
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        with self.process:  # closes its pipes
            pass

    def _child(self, fits):
        return next(child for child in psutil.Process(self.pid).children() if fits(child.cmdline()))

    def _read(self):
        while ready := select.select(list(self._open), [], [], 0.005)[0]:
            for file in ready:
                try:
                    data = os.read(file.fileno(), 2**16)
                except OSError:  # a terminal's end
                    data = b""
                setattr(self, self._open[file], getattr(self, self._open[file]) + data)
                if not data:
                    del self._open[file]


def _take_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests themselves may run under nohup


class TerminalSession(Session):
    """The same on a terminal, whose whole screen is in `output`."""

    def __init__(self, command, folder, env=None):
        self.master, slave = os.openpty()
        self.resize(24, 100)
        ends = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
        super().__init__(command, folder, env, preexec_fn=_take_terminal, **ends)
        os.close(slave)
        self._keyboard = open(self.master, "wb", buffering=0)  # noqa: SIM115
        self._open = {self._keyboard: "output"}

    def type(self, keys):
        self._keyboard.write(keys)
        return self

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def hang_up(self):
        self._open = {}
        self._keyboard.close()

    def kill(self):
        super().kill()
        self.hang_up()
