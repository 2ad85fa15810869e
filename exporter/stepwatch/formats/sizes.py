"""Reads a job's batch size and its number of ranks and GPUs from trainers' banners and argument dumps."""

from typing import Literal, NamedTuple

from stepwatch.text.lazy_pattern import LazyPattern

MAX_READ = 20_000  # characters of a line that are searched; a dump of all arguments is often one line

Fact = Literal["global_batch", "device_batch", "batch", "ranks", "gpus", "is_on_gpu"]


class SizeRule(NamedTuple):
    fact: Fact
    phrases: tuple[str, ...]  # in lower case; a line must hold one
    pattern: LazyPattern  # for the line in lower case; its group, if it has one, holds the number


def _rule(fact: Fact, phrases: tuple[str, ...], pattern: str) -> SizeRule:
    return SizeRule(fact, phrases, LazyPattern(pattern))


# What follows a setting's name, as in `name=8`, `'name': 8`, `--name 8` and `name ...... 8`.
_VALUE = r"""['"]?\s*+(?:[:=]|\.{3,})?\s*+['"\[]?([1-9]\d{0,2}(?:,\d{3})++|[1-9]\d{0,8}+)(?!\w|\.\d| ?[*x×] ?\d)"""
_BATCH, _BATCH_SIZE = ("batch_size", "batch size", "batch-size", "batchsize"), r"batch[_ -]?size"
_NOT_HELD_OUT = r"^(?!.{0,200}?\b(?:val|valid|validation|eval|evaluation|test)[ _](?:data|set|loader|batch))"
_WORLD = "world_size", "world size", "world-size"

SIZE_RULES = (
    # Hugging Face, Megatron-LM, torchtitan, Unsloth
    _rule(
        "global_batch",
        _BATCH,
        rf"(?<![a-z_])(?:global|total|effective)[_ -](?:train[_ ])?{_BATCH_SIZE}(?: \([^)]{{0,60}}\))?{_VALUE}",
    ),
    _rule("global_batch", _BATCH, rf"\] +train_batch_size(?= \.\.\.){_VALUE}"),  # DeepSpeed
    _rule("global_batch", ("ims_per_batch",), rf"(?<!test\.)ims_per_batch{_VALUE}"),  # detectron2
    _rule(
        "device_batch",
        _BATCH,
        rf"(?:per_(?:device|gpu)_train_batch_size|(?<![a-z_]){_BATCH_SIZE}[_ (]+per[_ ](?:device|gpu)\)?){_VALUE}",
    ),
    _rule(
        "batch",
        _BATCH,
        rf"(?:{_NOT_HELD_OUT}.*?)(?<![a-z_])(?<![a-z]-)(?:train(?:ing)?[_-])?{_BATCH_SIZE}{_VALUE}"
        r"|namespace\(.*?(?<![a-z_])(?:train_)?batch_size=([1-9]\d{0,8})\b",
    ),
    _rule("ranks", _WORLD, rf"(?<![a-z_])(?:dist_)?world[_ -]size{_VALUE}"),
    _rule("ranks", ("processes registered",), r"starting with (\d{1,9}) processes"),  # Lightning
    _rule("ranks", ("gpu number:",), r"gpu number: (\d{1,9})"),  # MMEngine prints it on a CPU too
    _rule("ranks", ("per process",), r"per process\. ?process \d+, total (\d{1,9})"),  # timm
    _rule("gpus", (" nranks ",), r" nranks (\d{1,9}) cudadev "),  # NCCL, which allows one rank on a GPU
    _rule("gpus", _WORLD, r"using world size: (\d{1,9}), data-parallel"),  # Megatron-LM
    _rule("gpus", ("data parallel gpus",), r"data parallel gpus = (\d{1,9})"),  # Unsloth
    _rule("gpus", (" gpus",), r"\b(?:using|let's use|single process on) (\d{1,6}) gpus\W*$"),
    _rule("gpus", (", n_gpu: ",), r"device: cuda\S*, n_gpu: (\d{1,6})\b(?!.*distributed training: true)"),
    _rule("is_on_gpu", ("gpu available: true",), r"used: true"),  # Lightning
    _rule("is_on_gpu", ("cuda available: true", "nccl version", "backend=nccl", "1 gpu per process"), ""),
    _rule("is_on_gpu", ("device: cuda", "device cuda"), r"device:? cuda\b"),
)
SIZE_PHRASES = frozenset(phrase for rule in SIZE_RULES for phrase in rule.phrases)
# A setting that is called just `batch_size` is given again for validation, so the first is the training's.
_FIRST_COUNTS: tuple[Fact, ...] = ("batch",)
SAME_LAUNCH_LINES = 2000  # within which a smaller number is that of a part of the job, such as one of NCCL's groups


class StatedSizes:
    """What one file has said so far."""

    def __init__(self) -> None:
        self.facts: dict[Fact, int] = {}
        self._lines: dict[Fact, int] = {}  # where each was last stated

    def read(self, rules: tuple[SizeRule, ...], number: int, text: str) -> None:
        """`rules` are those whose phrases the line holds."""
        text = text[:MAX_READ].lower()
        for fact, _, pattern in rules:
            if (fact in _FIRST_COUNTS and fact in self.facts) or not (match := pattern.search(text)):
                continue
            value = int(match[match.lastindex].replace(",", "")[:9]) if match.lastindex else 1
            is_same_launch = fact in self.facts and number < self._lines[fact] + SAME_LAUNCH_LINES
            self.facts[fact] = max(value, self.facts[fact]) if is_same_launch else value
            self._lines[fact] = number
