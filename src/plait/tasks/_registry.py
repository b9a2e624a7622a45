"""The tasks, by the names that commands and model files know them by."""

from typing import Any

from plait._training.settings import unknown
from plait._training.task import Task
from plait.tasks._caption import Caption
from plait.tasks._classify.task import Classify
from plait.tasks._handwriting.task import Handwriting
from plait.tasks._image.task import Image
from plait.tasks._lm.task import LanguageModel
from plait.tasks._parse.task import Parse
from plait.tasks._table.task import Table
from plait.tasks._tag import Tag
from plait.tasks._transcribe.task import Transcribe
from plait.tasks._translate import Translate
from plait.tasks._trees import Trees
from plait.tasks._vectors.task import Vectors

TASKS: dict[str, type[Task[Any, Any]]] = {
    task.name: task
    for task in (
        Parse,
        Tag,
        Trees,
        Classify,
        Table,
        Image,
        LanguageModel,
        Vectors,
        Translate,
        Transcribe,
        Caption,
        Handwriting,
    )
}


def find_task(name: str) -> type[Task[Any, Any]]:
    if name not in TASKS:
        raise unknown("task", name, TASKS)
    return TASKS[name]
