"""Selecting the task object for a config. Lower packages receive its values, and never import this package."""

from dataclasses import replace
from functools import cache

from seqtag.data.config import TaskConfig
from seqtag.tasks.base import Task
from seqtag.tasks.numeric import NumericTask
from seqtag.tasks.punctuation import PunctuationTask
from seqtag.tasks.sentence_segmentation import SentenceSegmentationTask
from seqtag.tasks.slots import SlotTask
from seqtag.text.marks import map_marks_to_labels

__all__ = ["Task", "get_task"]

_TASK_CLASSES: dict[str, type[Task]] = {
    "tags": Task,
    "slots": SlotTask,
    "marks": PunctuationTask,
    "ends": SentenceSegmentationTask,
    "numbers": NumericTask,
}


@cache
def get_task(config: TaskConfig) -> Task:
    """Return the task that a config describes.

    Args:
        config: The `task` section of a run's or a model's config.
    """
    task = _TASK_CLASSES[config.kind](config.name, config.per_token, config.column, config.sample)
    return replace(task, mark_labels=map_marks_to_labels(config.marks)) if task.restores_text else task
