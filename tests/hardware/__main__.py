"""Tests stepwatch on a GPU with real CUDA jobs. It only runs programs on the card, and changes none of its settings.

Without a GPU it rehearses on the CPU and a stand-in driver. Exit 0: all passed; 1: a check failed; 2: cannot run.
"""

import argparse
import importlib.util
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from hardware.cards import RealCard, StandInCard
from hardware.checks import Check
from hardware.rig import Rig
from hardware.scenarios import SCENARIOS
from hardware.smi import Smi
from support.programs import ROOT

REHEARSED_AT_ONCE = 4  # each has a stand-in of its own, and its job mostly sleeps
REHEARSAL = "REHEARSAL on the CPU and a stand-in driver: it shows that this script works, and nothing about a GPU."


def parse_arguments():
    parser = argparse.ArgumentParser(prog="test-gpu", description=__doc__)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=f"Only these, of: {', '.join(SCENARIOS)}.")
    parser.add_argument("--gpu", default="0", help="The card to use, as nvidia-smi numbers it. Default: 0.")
    parser.add_argument("--rehearse", action="store_true", help="Rehearse even if there is a GPU.")
    parser.add_argument("--output", type=Path, default=ROOT / "build/test-gpu", help="Where to save what was read.")
    arguments = parser.parse_args()
    arguments.rehearse |= not shutil.which("nvidia-smi")
    if unknown := [name for name in arguments.scenarios if name not in SCENARIOS]:
        parser.error(f"there is no scenario {unknown[0]!r}")
    if not importlib.util.find_spec("torch"):
        parser.error(f"{sys.executable} has no PyTorch; set TORCH_PYTHON to an interpreter that has")
    if not arguments.rehearse and (obstacle := Smi(arguments.gpu).obstacle()):
        parser.error(f"cannot use GPU {arguments.gpu}: {obstacle}")
    return arguments


def run_scenario(name, arguments):
    checks = []
    with tempfile.TemporaryDirectory() as folder:
        card = StandInCard(Path(folder)) if arguments.rehearse else RealCard(arguments.gpu)
        with closing(Rig(card, Path(folder), arguments.output / f"{name}.jsonl.gz")) as rig:
            try:
                for check in SCENARIOS[name](rig):
                    checks.append(check)
                if rig.recorder:
                    checks.append(rig.replay_check())
            except Exception as error:  # the other scenarios are still worth their time on the card
                traceback.print_exc()
                print(rig.last_output(), file=sys.stderr)
                checks.append(Check("runs to its end", False, repr(error)))
            checks.append(rig.daemon_check())
    return [(name, check._replace(detail=rig.mask(check.detail))) for check in checks]


def outcome(check, is_rehearsal):
    if check.passed is None or (is_rehearsal and check.is_measurement):
        return "-"
    return "pass" if check.passed else "FAIL"


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no job is left on the card
    arguments, began, outcomes = parse_arguments(), time.monotonic(), Counter()
    arguments.output.mkdir(parents=True, exist_ok=True)
    heading = REHEARSAL if arguments.rehearse else RealCard(arguments.gpu).description()
    with (arguments.output / "results.txt").open("w") as results, ThreadPoolExecutor(REHEARSED_AT_ONCE) as pool:

        def say(line):
            for file in sys.stdout, results:
                print(line, file=file, flush=True)

        say(heading)
        each = pool.map if arguments.rehearse else map
        for checks in each(lambda name: run_scenario(name, arguments), arguments.scenarios or SCENARIOS):
            for name, check in checks:
                outcomes[result := outcome(check, arguments.rehearse)] += 1
                say(f"{result:<5} {name:<15} {check.name:<38} {check.detail}".rstrip())
        say(
            f"{'REHEARSAL: ' * arguments.rehearse}{outcomes['pass']} passed, {outcomes['FAIL']} failed and "
            f"{outcomes['-']} not judged, in {time.monotonic() - began:.0f} s."
        )
    print(f"The table and the readings are in {arguments.output}")
    return int(outcomes["FAIL"] > 0)


sys.exit(main())
