"""A regular expression that most logs never need. Compiling all of these would slow every start."""

import re
from collections.abc import Callable
from functools import cached_property


class LazyPattern:
    """It is compiled when it is first searched for."""

    def __init__(self, source: str, flags: int = 0) -> None:
        self._source, self._flags = source, flags

    @cached_property
    def search(self) -> Callable[[str], re.Match[str] | None]:
        return re.compile(self._source, self._flags).search
