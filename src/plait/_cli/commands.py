"""The commands. Each imports what it needs when it runs, so that `--help` is quick. `options` are the tasks' flags."""

import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from plait._cli.streams import check_apart_from, write, write_pieces
from plait._errors import InputError

if TYPE_CHECKING:
    from plait.tasks import Model

ModelFile = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A file from plait train, an ARPA file, word vectors, or a language model's folder or name on the hub.",
    ),
]
LabelledFile = Annotated[str, Argument(metavar="FILE", help="Labelled data, in the form of the training data.")]
Targets = Annotated[
    str | None, Option(metavar="FILE", help="translate: the translations, if they are in a file of their own.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace whatever is there, unless it is being read.")]
Threads = Annotated[int | None, Option(metavar="N", help="How many cores to use.")]


def train(
    task: Annotated[str, Argument(metavar="TASK", help="What to learn, such as parse.")],
    data: Annotated[str, Argument(metavar="TRAIN", help="The training data.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")],
    dev: Annotated[
        str | None, Option(metavar="FILE", help="Data that chooses the best epoch; without it, a tenth of TRAIN.")
    ] = None,
    target: Targets = None,
    dev_target: Annotated[str | None, Option(metavar="FILE", help="translate: those of the dev file.")] = None,
    vectors: Annotated[
        str | None, Option(metavar="FILE", help="Word vectors: GloVe, word2vec, .vec or a model.")
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting; may be repeated.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from MODEL.checkpoint, if it is there.")] = False,
    overwrite: Overwrite = False,
    threads: Threads = None,
    **options: Any,
) -> None:
    """Train a model for a task."""
    from plait._cli.progress import progress
    from plait._training.checkpoint import checkpoint_path
    from plait._training.train import on_every_rank, train_model, use_threads
    from plait.tasks._opening import open_vectors
    from plait.tasks._registry import find_task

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
                overwrite=overwrite,
                choices=_with_settings(options, settings or []),
                reporter=reporter,
            )
        except (KeyboardInterrupt, SystemExit, FloatingPointError, OSError):
            if ranks.is_first and (checkpoint := checkpoint_path(output)).exists():
                reporter.say(
                    f"Stopped. {checkpoint} is a model of the best epoch so far, and --resume goes on from it."
                )
            raise


def evaluate(
    model: ModelFile,
    file: LabelledFile,
    target: Targets = None,
    as_json: Json = False,
    threads: Threads = None,
    **options: Any,
) -> None:
    """Score a model on labelled data."""
    from plait._cli.tables import score_tables
    from plait._training.model import evaluated
    from plait._training.scores import flat

    check_apart_from([model, file, target])
    loaded = _load(model, threads, options)
    scores = evaluated(loaded, _with_targets(file, target, loaded.task), options)
    write(json.dumps(flat(scores)) if as_json else score_tables(scores))


def report(
    model: ModelFile,
    file: LabelledFile,
    target: Targets = None,
    output: Annotated[Path, Option("--output", "-o", metavar="PAGE", help="Where to write.")] = Path("report.html"),
    overwrite: Overwrite = False,
    threads: Threads = None,
    **options: Any,
) -> None:
    """Write a web page of a model's scores, pictures and mistakes."""
    from plait.plots._report import write_report

    loaded = _load(model, threads, options)
    write_report(loaded, Path(model), _with_targets(file, target, loaded.task), output, overwrite, options)


def compare(
    a: Annotated[str, Argument(metavar="A", help="A model.")],
    b: Annotated[str, Argument(metavar="B", help="Another model of the same task.")],
    file: LabelledFile,
    target: Targets = None,
    as_json: Json = False,
    threads: Threads = None,
    **options: Any,
) -> None:
    """Test whether two models really differ on labelled data."""
    from plait import tasks
    from plait._cli.tables import comparison_table

    check_apart_from([a, b, file, target])
    first = _load(a, threads, options)
    comparison = tasks.compare(first, _load(b, None, options), _with_targets(file, target, first.task), **options)
    write(json.dumps(comparison._asdict()) if as_json else comparison_table(comparison, a, b))


def predict(
    model: ModelFile,
    file: Annotated[str, Argument(metavar="[FILE]", help="The inputs; - is standard input.")] = "-",
    threads: Threads = None,
    **options: Any,
) -> None:
    """Write a model's answer for each input, in order."""
    check_apart_from([model, file])
    for answer in printed_answers(_load(model, threads, options), file, options):
        write(answer)


def generate(
    model: ModelFile,
    prompt: Annotated[str, Option(metavar="TEXT", help="lm: the start of each text. handwriting: what to write.")] = "",
    prompts: Annotated[
        str | None, Option(metavar="FILE", help="A prompt on each line, or in a table's column.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Where to write. A name in .svg draws handwriting.")
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="lm: a JSON object on a line for each sample, with its prompt.")
    ] = False,
    overwrite: Overwrite = False,
    threads: Threads = None,
    **options: Any,
) -> None:
    """Sample text from a language model, or handwriting."""
    from plait._cli.chat import converse
    from plait._cli.files import write_samples, writing_to
    from plait._training.model import generated

    loaded, output = _load(model, threads, options), None if output == Path("-") else output
    samples = generated(loaded, prompt, prompts, options)
    shown = (
        json.dumps({"prompt": own, "text": text}) if as_json and isinstance(text, str) else text
        for own, text in samples
    )
    if output:
        with writing_to(output, [model, prompts], overwrite):
            return write_samples(output, loaded.task, shown)
    check_apart_from([model, prompts])
    if prompts is not None or as_json or "count" in options:
        for sample in shown:
            write(str(sample))
    elif options.get("chat") and not prompt:
        converse(loaded, options)
    else:
        write_pieces(loaded.stream(prompt, **options))


def export(
    model: ModelFile,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to write.")],
    format: Annotated[
        str | None,
        Option(metavar="KIND", help="arpa, text or binary; without it, .arpa and .bin mean those, and any other text."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a model's n-grams as ARPA, or its embeddings for word2vec."""
    from plait._cli.files import format_of, writing_to
    from plait._training.exporting import export_format

    format = export_format(output, format)
    with writing_to(output, [model], overwrite, lambda path: format_of(path) == format):
        _load(model).export(output, format)


def info(model: ModelFile) -> None:
    """Show what a model is and how it was trained."""
    from plait._cli.tables import table
    from plait._training.description import summary

    write(table(summary(_load(model)).items()))


def demo() -> None:
    """Train a small Tree-LSTM, and see what batching gains."""
    from plait._cli.demo import run_demo

    run_demo()


COMMANDS: list[Callable[..., None]] = [train, evaluate, report, compare, predict, generate, export, info, demo]


def printed_answers(model: "Model", inputs: Any, given: dict[str, Any]) -> Iterator[str]:
    """`Model.predict` as a stream of text, in flat memory."""
    options = model._for_call(given)
    return model._task.printed(model._task.answered(inputs, options), options)


def _load(model: str, threads: int | None = None, options: Mapping[str, Any] = {}) -> "Model":
    from plait._training.train import use_threads
    from plait.tasks import load

    use_threads(threads)
    return load(model, precision=options.get("precision"))


def _with_targets(file: str, targets: str | None, task: str) -> str | tuple[str, str]:
    if targets is not None and task != "translate":
        raise InputError(f"a file of targets is for the task translate, and not for {task}")
    return file if targets is None else (file, targets)


def _with_settings(choices: dict[str, Any], settings: list[str]) -> dict[str, Any]:
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, such as dropout=0.3, but got {setting!r}")
        if key in choices:
            raise InputError(f"{key} is given twice; give it once")
        choices = choices | {key: value}
    return choices
