"""Remembers how long the steps took up to each point of the run, to tell what a resume throws away."""

from bisect import bisect_left
from typing import NamedTuple

MAX_POINTS = 64  # the older half is thinned, since a resume seldom goes far back


class Point(NamedTuple):
    epoch: int  # 0 where the log names no whole epochs
    step: int  # as printed, so it may start again with each epoch
    seconds: float  # of all the steps up to there that were kept


Points = tuple[Point, ...]


def with_point(points: Points, point: Point) -> Points:
    if len(points) >= MAX_POINTS:
        points = points[: MAX_POINTS // 2 : 2] + points[MAX_POINTS // 2 :]
    return (*points, point)


def back_to(points: Points, epoch: int, step: int) -> Points:
    """The points that are left once the run has gone back to this one, which is then the last."""
    index = bisect_left(points, (epoch, step))
    if index == len(points):
        return points
    before, after = points[max(index - 1, 0)], points[index]
    if index and before.epoch == after.epoch:
        share = (step - before.step) / (after.step - before.step)
    elif index and epoch == after.epoch and after.step:
        share = max(step, 0) / after.step
    else:
        share = float((epoch, step) == after[:2])
    return (*points[:index], Point(epoch, step, before.seconds + share * (after.seconds - before.seconds)))
