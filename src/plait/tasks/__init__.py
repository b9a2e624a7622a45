"""Training, loading and comparing models, and the classes from which a task is made.

`train`, `load` and `compare` are also in `plait` itself.
"""

from typing import Any

from plait._engine.modes import own_seed_and_threads
from plait._training.comparison import Comparison, compare_models
from plait._training.descent import DescentSettings
from plait._training.fitted import Fitted
from plait._training.learner import Learner
from plait._training.metric import Metric
from plait._training.model import Model
from plait._training.reader import Data, Reader
from plait._training.reporter import Reporter
from plait._training.settings import Settings, option, setting
from plait._training.task import Task
from plait._training.train import on_every_rank, train_model, use_threads
from plait.formats import WordVectors
from plait.formats._paths import FilePath
from plait.tasks._opening import load, open_vectors
from plait.tasks._registry import find_task

__all__ = [
    "Comparison", "DescentSettings", "Fitted", "Learner", "Metric", "Model", "Reader", "Settings", "Task",
    "compare", "load", "option", "setting", "train",
]  # fmt: skip


def train(
    task: str,
    train: Data,
    dev: Data | None = None,
    *,
    output: FilePath | None = None,
    vectors: FilePath | WordVectors | None = None,
    resume: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
    **options: Any,
) -> Model:
    """Trains a model as `plait train` does, and returns its best epoch. Progress goes to the logger `plait`.

    Under `mpiexec`, the ranks share the work; each gets the model, and the first saves it.

    Args:
        task: A task's name, such as `"trees"`.
        train: A path, or the task's examples as objects.
        dev: The data that chooses the best epoch. Without it, a tenth of `train` is held out.
        output: Where to save the model, with a checkpoint beside it while training lasts.
        vectors: Pretrained word vectors, a file of them, or a model file that has embeddings.
        resume: Go on from the checkpoint beside `output`, if there is one. A finished model is returned as it is.
        overwrite: Replace whatever is at `output`, and its checkpoint. Without it, only a model of this task is.
        threads: How many cores to use.
        options: `arch`, `epochs`, `minutes`, `seed`, `precision`, `encoding`, `encoder`, `freeze`, and any `--set` key.

    Raises:
        plait.InputError: The data or an option cannot be used.
        FloatingPointError: The loss stopped being finite.
    """
    with on_every_rank(), own_seed_and_threads():
        use_threads(threads)
        return train_model(
            find_task(task),
            train,
            dev,
            output=output,
            vectors=vectors,
            open_vectors=open_vectors,
            resume=resume,
            overwrite=overwrite,
            choices=options,
            reporter=Reporter(),
        )


def compare(a: Model | FilePath, b: Model | FilePath, data: Data, **options: Any) -> Comparison:
    """Scores two models of one task on the same labelled data, and tests the difference by a paired bootstrap."""
    precision = options.get("precision")
    first, second = (model if isinstance(model, Model) else load(model, precision=precision) for model in (a, b))
    return compare_models(first, second, data, options)
