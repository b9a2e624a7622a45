"""The one training loop, model files and checkpoints. These are the names from which plait's own tasks are made."""

from plait._training.descent import DESCENT_KEYS, Descent, DescentSettings, GroupedDescent, JoiningDescent
from plait._training.fitted import Fitted
from plait._training.learner import Learner
from plait._training.metric import Counts, Metric, Scores
from plait._training.model import Model
from plait._training.reader import Example, Reader, Source
from plait._training.sampling import GENERATING, Sampling
from plait._training.settings import (
    PREDICTING,
    READING,
    SCORING,
    SEARCHING,
    TRAINING,
    LabelOption,
    Settings,
    TableOptions,
    TextOptions,
    option,
    setting,
    unknown,
)
from plait._training.task import Task

__all__ = [
    "DESCENT_KEYS", "GENERATING", "PREDICTING", "READING", "SCORING", "SEARCHING", "TRAINING", "Counts", "Descent",
    "DescentSettings", "Example", "Fitted", "GroupedDescent", "JoiningDescent", "LabelOption", "Learner", "Metric",
    "Model", "Reader", "Sampling", "Scores", "Settings", "Source", "TableOptions", "Task", "TextOptions", "option",
    "setting", "unknown",
]  # fmt: skip
