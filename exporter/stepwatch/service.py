"""The interface of each thing that runs beside the core: a source of events, or a route for alerts."""

from collections.abc import Iterable

from stepwatch.metric import Family


class Service:
    async def run(self) -> None:
        """Works until it is cancelled. If it raises, the error is counted and it is run again."""

    def reload(self) -> None:
        """Takes up the monitor's new settings."""

    def metrics(self) -> Iterable[Family]:
        return ()

    async def close(self) -> None:
        """Finishes up after `run` has been cancelled. All services together have about three seconds."""
