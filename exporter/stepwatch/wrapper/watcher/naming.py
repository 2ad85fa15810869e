"""Names a run after the script, module or program of its command. The other words may hold secrets."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise

from stepwatch.text.quoting import printable, truncate

MAX_NAME = 80  # characters
SCRIPT = re.compile(r"[\w./+~-]+\.(?:py|sh|bash|ipynb|jl|R|lua)")
_MODULE = re.compile(r"[A-Za-z_][\w.]*")
_LAUNCHER_MODULES = ("torch.distributed.", "accelerate.", "deepspeed.launcher.", "pdb", "ipdb", "cProfile")
_TAKES_MODULE = re.compile(r"python[\d.]*|torchrun|accelerate|deepspeed|uv")  # `-m` means other things to srun


def name_of(command: Sequence[str]) -> str:
    words = [part for before, word in pairwise(["", *command]) for part in _parts(before, word)]
    takes_module = False
    for before, word in pairwise(["", *words]):
        is_module = takes_module and before in ("-m", "--module") and _MODULE.fullmatch(word)
        if SCRIPT.fullmatch(word) or (is_module and not word.startswith(_LAUNCHER_MODULES)):
            return _clean(word)
        takes_module |= bool(_TAKES_MODULE.fullmatch(os.path.basename(word)))
    return _clean(command[0])


def _parts(before: str, word: str) -> list[str]:
    """The command of `bash -c` is one word."""
    return word.replace(";", " ").split() if before in ("-c", "-lc") else [word]


def _clean(path: str) -> str:
    return truncate(printable(os.path.basename(path)), MAX_NAME)
