"""Packs many tasks into few messages."""

from collections.abc import Iterable

from stoker_bus.messages import AttemptsEnded, TasksQueued

_MOST_TASKS = 250
_SPREAD = 12


def task_messages(tasks: Iterable[tuple[str, int, str, str, str]]) -> list[TasksQueued]:
    """Takes (root id, task id, project, type, pool).

    A batch is cut into several messages, which go to different partitions and so to different executors.
    """
    groups: dict[tuple[str, str, str, str], list[int]] = {}
    for root_id, task_id, project, type, pool in tasks:
        groups.setdefault((root_id, project, type, pool), []).append(task_id)
    messages = []
    for (root_id, project, type, pool), ids in groups.items():
        size = min(max(-(-len(ids) // _SPREAD), 10), _MOST_TASKS)
        messages += [
            TasksQueued(root_id, pool, ids[i : i + size], project, type) for i in range(0, len(ids), size)
        ]
    return messages


def ended_messages(tasks: Iterable[tuple[str, int]]) -> list[AttemptsEnded]:
    """Takes (root id, task id)."""
    roots: dict[str, list[int]] = {}
    for root_id, task_id in tasks:
        roots.setdefault(root_id, []).append(task_id)
    return [AttemptsEnded(root_id, ids) for root_id, ids in roots.items()]
