"""Orders a folder's event files. Each process writes its own: a restart does, but so do other ranks and evaluations."""

from stepwatch.runs.log_state import LogState


def succeeds(log: LogState, other: LogState) -> bool:
    """Whether one event file was begun after the other's last report, so that it is a later attempt's."""
    events, earlier = log.events, other.events
    if not (events and earlier and events.opened_at and earlier.reported_at) or log is other:
        return False
    return events.opened_at >= earlier.reported_at and (log.file.rank or 0) <= (other.file.rank or 0)
