"""Limits how much of a data set among the logs is scanned.

Each folder directly below a PATH has an allowance of files and subfolders, which grows with each run that it holds.
"""

import os
from collections import Counter

from stepwatch.sources.roots import Root, parent_of

FILES, FILES_PER_RUN = 100, 20  # .txt, .json and .csv files that only their extension suggests
FOLDERS, FOLDERS_PER_RUN = 2000, 50
MAX_FOLDERS, MAX_LOGS = 50_000, 200_000  # over all PATHs; logs that are live when found have as many places again
UNPROVEN = 2 * 2**20  # bytes to read of a file that shows no training


class ScanBudget:
    """Counts the doubtful files, subfolders and runs of each top folder."""

    def __init__(self) -> None:
        self._files: Counter[tuple[str, bool]] = Counter()  # live files have an allowance that old ones cannot use up
        self._folders: Counter[str] = Counter()
        self._runs: Counter[str] = Counter()
        self._with_logs: set[str] = set()

    def note_logs(self, root: Root, folder: str) -> list[str]:
        """Lets a folder with logs, and those above it, have any number of subfolders. Returns those that could not."""
        freed = []
        while folder not in self._with_logs:
            self._with_logs.add(folder)
            freed.append(folder)
            if len(folder) > len(root.base) or root.base == ".":
                folder = parent_of(folder)
        return freed

    def note_run(self, root: Root, path: str) -> None:
        folder = parent_of(path)
        self._runs[_top_folder(root, folder)] += 1
        self.note_logs(root, folder)

    def take_file(self, root: Root, folder: str, is_live: bool = False) -> bool:
        """Counts one more doubtful file if the allowance has room, and returns whether it had."""
        top = _top_folder(root, folder)
        is_allowed = self._files[top, is_live] < FILES + FILES_PER_RUN * self._runs[top]
        self._files[top, is_live] += is_allowed
        return is_allowed

    def take_folder(self, root: Root, path: str) -> bool:
        """Counts one more subfolder if the allowance has room or its parent holds logs, and returns whether it did."""
        top, parent = _top_folder(root, path), parent_of(path)
        is_allowed = parent in self._with_logs or self._folders[top] < FOLDERS + FOLDERS_PER_RUN * self._runs[top]
        self._folders[top] += is_allowed
        return is_allowed

    def return_file(self, root: Root, folder: str, is_live: bool) -> None:
        if self._files[place := (_top_folder(root, folder), is_live)]:
            self._files[place] -= 1

    def return_folder(self, root: Root, path: str) -> None:
        top = _top_folder(root, path)
        self._with_logs.discard(path)
        self._folders[top] -= 1
        if self._folders[top] <= 0:
            del self._folders[top], self._files[top, False], self._files[top, True], self._runs[top]


def _top_folder(root: Root, folder: str) -> str:
    return os.path.join(root.base, root.below(folder).partition(os.sep)[0])
