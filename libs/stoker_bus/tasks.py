"""Groups many tasks into a few messages."""

import math
from collections.abc import Iterable

from stoker_bus.messages import AttemptsEnded, TasksQueued

_TARGET_MESSAGE_COUNT = 12
_MIN_TASKS_PER_MESSAGE = 10
_MAX_TASKS_PER_MESSAGE = 250


def task_messages(tasks: Iterable[tuple[str, int, str, str, str]]) -> list[TasksQueued]:
    """Return the messages that announce tasks, each given as (root id, task id, project, type, pool).

    A large group is split into several messages, which go to different partitions and so to different
    executors.
    """
    groups: dict[tuple[str, str, str, str], list[int]] = {}
    for root_id, task_id, project, type_name, pool in tasks:
        groups.setdefault((root_id, project, type_name, pool), []).append(task_id)
    messages = []
    for (root_id, project, type_name, pool), task_ids in groups.items():
        even_share = math.ceil(len(task_ids) / _TARGET_MESSAGE_COUNT)
        size = min(max(even_share, _MIN_TASKS_PER_MESSAGE), _MAX_TASKS_PER_MESSAGE)
        messages += [
            TasksQueued(root_id, pool, task_ids[start : start + size], project=project, type=type_name)
            for start in range(0, len(task_ids), size)
        ]
    return messages


def ended_messages(tasks: Iterable[tuple[str, int]]) -> list[AttemptsEnded]:
    """Return one message for each tree, for ended tasks that are given as (root id, task id)."""
    task_ids_by_root: dict[str, list[int]] = {}
    for root_id, task_id in tasks:
        task_ids_by_root.setdefault(root_id, []).append(task_id)
    return [AttemptsEnded(root_id, task_ids) for root_id, task_ids in task_ids_by_root.items()]
