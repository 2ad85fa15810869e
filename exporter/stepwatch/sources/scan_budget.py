"""Limits how much of a data set among the logs is scanned.

Each folder directly below a PATH has an allowance of files and subfolders, which grows with each run that it holds.
"""

import os
from collections import Counter

from stepwatch.sources.roots import Root

FILES, FILES_PER_RUN = 100, 20  # .txt, .json and .csv files that only their extension suggests
FOLDERS, FOLDERS_PER_RUN = 2000, 50
MAX_FOLDERS = 50_000  # over all PATHs
UNPROVEN = 2 * 2**20  # bytes to read of a file that shows no training


class ScanBudget:
    """Counts the doubtful files, subfolders and runs of each top folder."""

    def __init__(self) -> None:
        self._files: Counter[str] = Counter()
        self._folders: Counter[str] = Counter()
        self._runs: Counter[str] = Counter()
        self._with_runs: set[str] = set()

    def holds_runs(self, folder: str) -> bool:
        return folder in self._with_runs

    def note_run(self, root: Root, path: str) -> None:
        self._runs[_top_folder(root, os.path.dirname(path))] += 1
        while path != root.base and (path := os.path.dirname(path)) and path not in self._with_runs:
            self._with_runs.add(path)

    def has_room_for_file(self, root: Root, folder: str) -> bool:
        top = _top_folder(root, folder)
        return self._files[top] < FILES + FILES_PER_RUN * self._runs[top]

    def take_file(self, root: Root, folder: str) -> bool:
        """Counts one more doubtful file if the allowance has room, and returns whether it had."""
        is_allowed = self.has_room_for_file(root, folder)
        self._files[_top_folder(root, folder)] += is_allowed
        return is_allowed

    def take_folder(self, root: Root, path: str) -> bool:
        """Counts one more subfolder if the allowance has room or its parent holds runs, and returns whether it did."""
        top, parent = _top_folder(root, path), os.path.dirname(path) or "."
        is_allowed = self.holds_runs(parent) or self._folders[top] < FOLDERS + FOLDERS_PER_RUN * self._runs[top]
        self._folders[top] += is_allowed
        return is_allowed

    def return_file(self, root: Root, folder: str) -> None:
        self._files.subtract([_top_folder(root, folder)])

    def return_folder(self, root: Root, path: str) -> None:
        top = _top_folder(root, path)
        self._with_runs.discard(path)
        self._folders[top] -= 1
        if self._folders[top] <= 0:
            del self._folders[top], self._files[top], self._runs[top]


def _top_folder(root: Root, folder: str) -> str:
    return os.path.join(root.base, root.below(folder).partition(os.sep)[0])
