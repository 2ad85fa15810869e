"""Writes runs to the history. Every call blocks on the disk."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from stepwatch.outputs.report import to_json
from stepwatch.past_runs.database import SCHEMA, connect, has_tables
from stepwatch.past_runs.past_run import PastRun, summarize
from stepwatch.past_runs.summary import RunSummary
from stepwatch.views import RunView


def add_runs(path: Path, views: Iterable[RunView], host: str = "") -> list[int]:
    """Adds each as a new run, and returns their ids."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(0o600)  # it holds quoted log lines
    with closing(connect(path)) as database, database:
        database.execute("BEGIN IMMEDIATE")
        for statement in () if has_tables(database, path) else SCHEMA:
            database.execute(statement)
        return [_add(database, view, host) for view in views]


def _add(database: sqlite3.Connection, view: RunView, host: str) -> int:
    marks = ", ".join("?" * len(RunSummary._fields))
    id = database.execute(f"INSERT INTO runs VALUES ({marks})", summarize(view)).lastrowid
    assert id
    run = PastRun(id, view, host)
    database.execute("INSERT INTO reports VALUES (?, ?)", (id, to_json(run.report())))
    database.execute("INSERT INTO views VALUES (?, ?)", (id, run.to_stored()))
    return id
