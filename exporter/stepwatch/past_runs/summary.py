"""What a table shows of one run. Listing the history imports this, so it must not import the core, which is slow."""

from typing import NamedTuple


class RunSummary(NamedTuple):
    """The history's database has a column for each field. What is not known is None."""

    id: int | None  # None for a run that is not from the history
    name: str
    state: str
    word: str  # the label beside its name, such as "no ending"
    tone: str  # of that label
    ended_at: float  # when it was last heard of
    wall_seconds: float | None
    step: int | None
    step_seconds: float | None  # the median
    goodput_ratio: float | None
    trouble: str | None  # the title of its main finding above `info`
    severity: str | None  # of that finding, or `info` if the run has got over it
    loss: float | None = None
