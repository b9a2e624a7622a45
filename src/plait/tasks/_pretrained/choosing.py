"""Which task a pretrained model is for."""

from typing import Any

from plait._errors import InputError
from plait.pretrained._captioner import CAPTIONER, VIEWERS
from plait.pretrained._encoders import ENCODERS
from plait.pretrained._files import Files
from plait.pretrained._heads import ANSWERS, MASKS, SUBWORDS, TEXTS, head_kind
from plait.pretrained._loading import DECODERS, LISTENERS, TRANSLATORS
from plait.pretrained._viewer import PICTURES
from plait.tasks._pretrained.answer import Answer
from plait.tasks._pretrained.base import PretrainedTask
from plait.tasks._pretrained.classify import Classify
from plait.tasks._pretrained.embed import Embed
from plait.tasks._pretrained.image import Image, PictureVectors
from plait.tasks._pretrained.lm import LanguageModel
from plait.tasks._pretrained.speech.task import Transcribe
from plait.tasks._pretrained.tag import Tag
from plait.tasks._pretrained.writing import Caption, Translate

TaskType = type[PretrainedTask[Any]]

# For each task, the families that it can go on from.
_BASES: dict[TaskType, Any] = {
    Classify: [*ENCODERS, "bart"],
    Tag: ENCODERS,
    Answer: ENCODERS,
    LanguageModel: [*ENCODERS, *DECODERS],
    Translate: TRANSLATORS,
    Transcribe: LISTENERS,
    Image: VIEWERS,
    Caption: [*VIEWERS, CAPTIONER],
    Embed: (),
}
_BY_HEAD: dict[str | None, TaskType] = {TEXTS: Classify, SUBWORDS: Tag, ANSWERS: Answer, PICTURES: Image}

PRETRAINED = PretrainedTask.by_name
PRETRAINED |= {task.name: task for task in _BASES}


def task_of(files: Files) -> TaskType:
    """By the class that its configuration names. An encoder with no head gives vectors."""
    kind, family = head_kind(files), files.config["model_type"]
    if kind in _BY_HEAD and family in _BASES[_BY_HEAD[kind]]:
        return _BY_HEAD[kind]
    with files.explaining():
        if family in ENCODERS | DECODERS and files.read("modules.json"):
            return Embed
        if kind not in (None, "CausalLM", MASKS, "PreTraining", "ConditionalGeneration", "CTC"):
            raise InputError(f"plait does not implement {files.config['architectures'][0]}")
    if family in ENCODERS:
        return (
            LanguageModel
            if (kind == MASKS and family != "deberta-v2") or (kind, family) == ("PreTraining", "bert")
            else Embed
        )
    if family in VIEWERS:
        return PictureVectors
    return next(task for task in (LanguageModel, Translate, Transcribe, Caption) if family in _BASES[task])


def task_for(name: str, files: Files) -> TaskType:
    """That which trains on from these files."""
    if (family := files.config["model_type"]) not in (_BASES[PRETRAINED[name]] if name in PRETRAINED else ()):
        raise InputError(f"{files.name}: a {family} cannot be the base of the task {name}")
    return PRETRAINED[name]
