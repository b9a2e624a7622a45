"""Training, loading and comparing models, and the classes from which a task is made.

`train`, `load`, `compare` and `crossvalidate` are also in `plait` itself.
"""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from plait._engine.modes import own_seed_and_threads
from plait._training.comparison import Comparison, compare_models
from plait._training.descent import DescentSettings
from plait._training.fitted import Fitted
from plait._training.folds import Folds, crossvalidated
from plait._training.learner import Learner
from plait._training.metric import Metric
from plait._training.model import Model
from plait._training.reader import Data, Reader
from plait._training.reporter import Reporter
from plait._training.settings import Settings, option, setting
from plait._training.task import Task
from plait._training.train import on_every_rank, train_model, use_threads
from plait.formats import WordVectors
from plait.formats._messages import refusal
from plait.formats._paths import FilePath, is_path, suffix_of
from plait.formats._tables.writing import WRITTEN_SUFFIXES
from plait.formats._writing import check_replaceable, reserving
from plait.tasks._opening import load, open_vectors, start_of_run

__all__ = [
    "Comparison", "DescentSettings", "Fitted", "Learner", "Metric", "Model", "Reader", "Settings", "Task",
    "compare", "crossvalidate", "load", "option", "setting", "train",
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
        train: A path, a list of paths, or the task's examples as objects.
        dev: The data that chooses the best epoch. Without it, a tenth of `train` is held out.
        output: Where to save the model, with a checkpoint beside it while training lasts.
        vectors: Pretrained word vectors, a file of them, or a model file that has embeddings.
        resume: Go on from the checkpoint beside `output`, if there is one. A finished model is returned as it is.
        overwrite: Replace whatever is at `output`, and its checkpoint. Without it, only a model of this task is.
        threads: How many cores to use.
        options: The command's other flags, such as `base`, `arch`, `minutes` or `encoder`, and any key of `--set`.

    Raises:
        plait.InputError: The data or an option cannot be used.
        FloatingPointError: The loss stopped being finite.
    """
    with on_every_rank(), own_seed_and_threads():
        use_threads(threads)
        start, options = start_of_run(task, options)
        return train_model(
            start,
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


def crossvalidate(
    task: str,
    data: Data,
    *,
    folds: int = 5,
    group: str | None = None,
    output: FilePath | None = None,
    overwrite: bool = False,
    vectors: FilePath | WordVectors | None = None,
    threads: int | None = None,
    **options: Any,
) -> dict[str, float]:
    """Each score's mean over the folds, with the ends of its 95% interval under `NAME_low` and `NAME_high`.

    Each fold has its share of every class. The rows that agree in the column `group` are in one fold. `output` gets the
    rows with their answers, those whose labels are likeliest to be wrong first. The rest is as for `train`.
    """
    if output is not None:
        if suffix_of(output) not in WRITTEN_SUFFIXES:
            raise refusal(output, "the rows are written as a table; name a .csv, .tsv, .xlsx or .jsonl file")
        check_replaceable(output, [data, vectors], overwrite)
    with own_seed_and_threads(), nullcontext() if output is None else reserving(output):
        use_threads(threads)
        start, options = start_of_run(task, options)
        opened = open_vectors(vectors) if is_path(vectors) else vectors

        def trained(examples: Data) -> Model:
            return train_model(start, examples, None, vectors=opened, choices=options, reporter=Reporter())

        return crossvalidated(
            Folds(start, data, options, folds, group), trained, None if output is None else Path(output)
        )
