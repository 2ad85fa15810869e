"""Puts runs into a history, as a daemon would."""

from uuid import uuid4

from stepwatch.past_runs.writer import Limit, write_runs
from stepwatch.views import EndedRun


def add_runs(path, views, host=""):
    """Adds each as a new run, however many there are, and returns their ids."""
    runs = [EndedRun(uuid4().hex, view, (), (), None) for view in views]
    return write_runs(path, runs, host, Limit(2**62)).ids
