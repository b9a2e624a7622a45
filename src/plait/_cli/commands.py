"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from plait._cli.flags import READING, SCORING, SEARCHING, Json, LabelledFile, ModelFile, with_flags
from plait._cli.tables import comparison_table, score_tables, table
from plait._errors import InputError

if TYPE_CHECKING:
    from plait.tasks import Model

app = typer.Typer(
    help="Train and use neural networks for language, on the CPU.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 120},
)


class _TrainCommand(TyperCommand):
    """Its help ends with the tasks, or with the settings of the one that is named."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--help" in args:
            from plait._cli.help import tasks_help

            self.epilog = tasks_help(args)
        return super().parse_args(ctx, args)


@app.command(cls=_TrainCommand)
@with_flags("arch", "epochs", "minutes", "encoder", "freeze", "threads", *READING, "dev_target", "objective", "tokens")
def train(
    task: Annotated[str, Argument(metavar="TASK", help="What to learn, such as parse.")],
    data: Annotated[str, Argument(metavar="TRAIN", help="The training data.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")],
    dev: Annotated[
        str | None, Option(metavar="FILE", help="Data that chooses the best epoch; without it, a tenth of TRAIN.")
    ] = None,
    vectors: Annotated[
        str | None, Option(metavar="FILE", help="Word vectors: GloVe, word2vec, .vec or a model.")
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting; may be repeated.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from MODEL.checkpoint, if it is there.")] = False,
    seed: Annotated[int, Option(metavar="N", help="The seed of every random choice.")] = 0,
    **options: Any,
) -> None:
    """Train a model for a task."""
    from plait._cli.progress import progress
    from plait._training.checkpoint import checkpoint_path
    from plait._training.train import on_every_rank, train_model, use_threads
    from plait.tasks._opening import open_vectors
    from plait.tasks._registry import find_task

    threads, target, dev_target = (options.pop(name, None) for name in ("threads", "target", "dev_target"))
    choices = options | {"seed": seed} | dict(map(_key_and_value, settings or []))
    if dev_target and not dev:
        raise InputError("--dev-target has the translations of the file that --dev names, so give that too")
    with on_every_rank() as ranks, progress(bar=ranks.count == 1) as reporter:
        use_threads(threads)
        try:
            train_model(
                find_task(task),
                _with_targets(data, target, task),
                dev and _with_targets(dev, dev_target, task),
                output=output,
                vectors=vectors,
                open_vectors=open_vectors,
                resume=resume,
                choices=choices,
                reporter=reporter,
            )
        except (KeyboardInterrupt, SystemExit, FloatingPointError, OSError):
            if ranks.is_first and (checkpoint := checkpoint_path(output)).exists():
                reporter.say(
                    f"Stopped. {checkpoint} is a model of the best epoch so far, and --resume goes on from it."
                )
            raise


@app.command()
@with_flags("threads", "raw", *SCORING)
def evaluate(model: ModelFile, file: LabelledFile, as_json: Json = False, **options: Any) -> None:
    """Score a model on labelled data."""
    loaded = _load(model, options.pop("threads", None))
    data = _with_targets(file, options.pop("target", None), loaded.task)
    scores = loaded.evaluate(data, **options)
    _write(json.dumps(scores) if as_json else score_tables(scores))


@app.command()
@with_flags("threads", "raw", *SCORING)
def report(
    model: ModelFile,
    file: LabelledFile,
    output: Annotated[Path, Option("--output", "-o", metavar="PAGE", help="Where to write.")] = Path("report.html"),
    **options: Any,
) -> None:
    """Write a web page of a model's scores, pictures and mistakes."""
    from plait.plots._report import write_report

    loaded = _load(model, options.pop("threads", None), output)
    data = _with_targets(file, options.pop("target", None), loaded.task)
    write_report(loaded, model.name, data, output, options)


@app.command()
@with_flags("threads", *SCORING)
def compare(
    a: Annotated[Path, Argument(metavar="A", help="A model.")],
    b: Annotated[Path, Argument(metavar="B", help="Another model of the same task.")],
    file: LabelledFile,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Test whether two models really differ on labelled data."""
    from plait import tasks

    first = _load(a, options.pop("threads", None))
    data = _with_targets(file, options.pop("target", None), first.task)
    comparison = tasks.compare(first, _load(b), data, **options)
    _write(json.dumps(comparison._asdict()) if as_json else comparison_table(comparison, str(a), str(b)))


@app.command()
@with_flags(
    *("threads", "encoding", "input", "token_column", "text", "header"),
    *("probabilities", "words", "kenlm", "next", "top", "nbest", *SEARCHING),
)
def predict(
    model: ModelFile,
    file: Annotated[str, Argument(metavar="[FILE]", help="The inputs; - is standard input.")] = "-",
    **options: Any,
) -> None:
    """Write a model's answer for each input, in order."""
    from plait._training.model import printed_answers

    loaded = _load(model, options.pop("threads", None))
    for answer in printed_answers(loaded, file, options):
        _write(answer)


@app.command()
@with_flags("count", "temperature", "neatness", "seed", "max_length", "threads")
def generate(
    model: ModelFile,
    prompt: Annotated[str, Option(metavar="TEXT", help="lm: the start of each line. handwriting: what to write.")] = "",
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Where to write. A name in .svg draws handwriting.")
    ] = None,
    **options: Any,
) -> None:
    """Sample text from a language model, or handwriting."""
    from plait._training.model import generated, save_samples

    output = None if output == Path("-") else output
    loaded = _load(model, options.pop("threads", None), output)
    if output is not None:
        return save_samples(loaded, prompt, options, output)
    for sample in generated(loaded, prompt, options):
        _write(str(sample))


@app.command()
def export(
    model: ModelFile,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to write.")],
    format: Annotated[
        str | None,
        Option(metavar="KIND", help="arpa, text or binary; without it, .arpa and .bin mean those, and any other text."),
    ] = None,
) -> None:
    """Write a model's n-grams as ARPA, or its embeddings for word2vec."""
    _load(model, output=output).export(output, format)


@app.command()
def info(model: ModelFile) -> None:
    """Show what a model is and how it was trained."""
    from plait._training.model import summary

    _write(table(summary(_load(model)).items()))


@app.command()
def demo() -> None:
    """Train a small Tree-LSTM, and see what batching gains."""
    from plait._cli.demo import run_demo

    run_demo()


def _write(text: str) -> None:
    """In UTF-8, whatever the locale."""
    sys.stdout.buffer.write(f"{text}\n".encode(errors="backslashreplace"))
    sys.stdout.buffer.flush()


def _load(model: Path, threads: int | None = None, output: Path | None = None) -> "Model":
    from plait._training.train import use_threads
    from plait.formats._writing import check_writable
    from plait.tasks import load

    use_threads(threads)
    if output is not None:
        check_writable(output, [model])
    return load(model)


def _with_targets(file: str, targets: str | None, task: str) -> str | tuple[str, str]:
    if targets is not None and task != "translate":
        raise InputError(f"a file of targets is for the task translate, and not for {task}")
    return file if targets is None else (file, targets)


def _key_and_value(setting: str) -> tuple[str, str]:
    key, equals, value = setting.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as dropout=0.3, but got {setting!r}")
    return key, value
