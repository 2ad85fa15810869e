"""What a metric is. Sources and outputs declare theirs with it, and outputs/metrics/ renders them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    help: str
    labels: tuple[str, ...] = ()
    type: Literal["gauge", "counter"] = "gauge"


Series = tuple[tuple[str, ...], float | None]  # the labels' values, and the value: None leaves it out
Family = tuple[Metric, Iterable[Series]]
