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
        help="A file from plait train, a name on the hub, a folder of transformers, an ARPA file or word vectors.",
    ),
]
LabelledFiles = Annotated[
    list[str], Argument(metavar="FILE...", help="Labelled data, in the form of the training data.")
]
Inputs = Annotated[list[str] | None, Argument(metavar="[FILE]...", help="The inputs; without any, standard input.")]
TaskName = Annotated[str, Argument(metavar="TASK", help="What to learn, such as parse.")]
Vectors = Annotated[str | None, Option(metavar="FILE", help="Word vectors: GloVe, word2vec, .vec or a model.")]
Changes = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting; may be repeated.")]
Targets = Annotated[
    str | None, Option(metavar="FILE", help="translate: the translations, if they are in a file of their own.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace whatever is there, unless it is being read.")]
Precision = Annotated[str | None, Option(metavar="P", help="float32, or for speed bfloat16 or int8.")]
Threads = Annotated[int | None, Option(metavar="N", help="How many cores to use.")]


def train(
    task: TaskName,
    data: Annotated[list[str], Argument(metavar="TRAIN...", help="The training data: files, or a folder.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")],
    dev: Annotated[
        str | None, Option(metavar="FILE", help="Data that chooses the best epoch; without it, a tenth of TRAIN.")
    ] = None,
    target: Targets = None,
    dev_target: Annotated[str | None, Option(metavar="FILE", help="translate: those of the dev file.")] = None,
    vectors: Vectors = None,
    settings: Changes = None,
    resume: Annotated[bool, Option("--resume", help="Go on from MODEL.checkpoint, if it is there.")] = False,
    overwrite: Overwrite = False,
    threads: Threads = None,
    **options: Any,
) -> None:
    """Train a model for a task."""
    from plait._cli.progress import progress
    from plait._training.checkpoint import checkpoint_path
    from plait._training.train import on_every_rank, train_model, use_threads
    from plait.tasks._opening import open_vectors, start_of_run

    if dev_target and not dev:
        raise InputError("--dev-target has the translations of the file that --dev names, so give that too")
    with on_every_rank() as ranks, progress(bar=ranks.count == 1) as reporter:
        use_threads(threads)
        start, choices = start_of_run(task, _with_settings(options, settings or []))
        try:
            train_model(
                start,
                _with_targets(data, target, task),
                dev and _with_targets([dev], dev_target, task),
                output=output,
                vectors=vectors,
                open_vectors=open_vectors,
                resume=resume,
                overwrite=overwrite,
                choices=choices,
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
    files: LabelledFiles,
    target: Targets = None,
    as_json: Json = False,
    threads: Threads = None,
    **options: Any,
) -> None:
    """Score a model on labelled data."""
    from plait._cli.tables import score_tables
    from plait._training.model import evaluated
    from plait._training.scores import flat

    check_apart_from([model, *files, target])
    loaded = _load(model, threads, options)
    scores = evaluated(loaded, _with_targets(files, target, loaded.task), options)
    write(json.dumps(flat(scores)) if as_json else score_tables(scores))


def report(
    model: ModelFile,
    files: LabelledFiles,
    target: Targets = None,
    output: Annotated[Path, Option("--output", "-o", metavar="PAGE", help="Where to write.")] = Path("report.html"),
    overwrite: Overwrite = False,
    threads: Threads = None,
    **options: Any,
) -> None:
    """Write a web page of a model's scores, pictures and mistakes."""
    from plait.plots._report import write_report

    loaded = _load(model, threads, options)
    write_report(loaded, Path(model), _with_targets(files, target, loaded.task), output, overwrite, options)


def compare(
    a: Annotated[str, Argument(metavar="A", help="A model.")],
    b: Annotated[str, Argument(metavar="B", help="Another model of the same task.")],
    files: LabelledFiles,
    target: Targets = None,
    as_json: Json = False,
    threads: Threads = None,
    **options: Any,
) -> None:
    """Test whether two models really differ on labelled data."""
    from plait import tasks
    from plait._cli.tables import comparison_table

    check_apart_from([a, b, *files, target])
    first = _load(a, threads, options)
    comparison = tasks.compare(first, _load(b, None, options), _with_targets(files, target, first.task), **options)
    write(json.dumps(comparison._asdict()) if as_json else comparison_table(comparison, a, b))


def crossvalidate(
    task: TaskName,
    data: Annotated[list[str], Argument(metavar="DATA...", help="Labelled data: files, or a folder.")],
    folds: Annotated[int, Option(metavar="K", help="Into how many parts to divide it.")] = 5,
    group: Annotated[str | None, Option(metavar="COLUMN", help="Keep the rows that agree in it together.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write the rows, likeliest wrong labels first.")
    ] = None,
    target: Targets = None,
    vectors: Vectors = None,
    settings: Changes = None,
    as_json: Json = False,
    overwrite: Overwrite = False,
    threads: Threads = None,
    **options: Any,
) -> None:
    """Score a task on each part of some data, after training on the rest."""
    from plait import tasks
    from plait._cli.streams import show_progress
    from plait._cli.tables import interval_table

    check_apart_from([*data, target])
    show_progress("plait.folds")
    given: dict[str, Any] = {
        "folds": folds,
        "group": group,
        "output": output,
        "overwrite": overwrite,
        "vectors": vectors,
    }
    choices = _with_settings(options, settings or [])
    scores = tasks.crossvalidate(task, _with_targets(data, target, task), **given, threads=threads, **choices)
    write(json.dumps(scores) if as_json else interval_table(scores))


def predict(
    model: ModelFile,
    files: Inputs = None,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="FILE", help="Where to write. A .csv, .tsv, .xlsx or .jsonl has the rows too."
        ),
    ] = None,
    overwrite: Overwrite = False,
    threads: Threads = None,
    **options: Any,
) -> None:
    """Write a model's answer for each input, in order."""
    from plait._cli.files import writing_to
    from plait._training.answering import write_answers

    if output and output != Path("-"):
        with writing_to(output, [model, *(files or ["-"])], overwrite):
            task, chosen = _load(model, threads, options)._for_call(options)
            return write_answers(task, _data(files), chosen, output)
    check_apart_from([model, *(files or ["-"])])
    for answer in printed_answers(_load(model, threads, options), _data(files), options):
        write(answer)


def embed(
    model: ModelFile,
    output: Annotated[Path, Option("--output", "-o", metavar="VECTORS.npy", help="Where to write them.")],
    files: Inputs = None,
    overwrite: Overwrite = False,
    threads: Threads = None,
    **options: Any,
) -> None:
    """Write a pretrained model's vector for each text or picture."""
    from plait._cli.files import writing_to
    from plait._training.searching import vectors, write_array

    if output.suffix != ".npy":
        raise InputError(f"{output}: the vectors are written as an array of NumPy's, so the name must end in .npy")
    with writing_to(output, [model, *(files or ["-"])], overwrite):
        embedder, chosen = _load(model, threads, options)._for_embedding(options)
        write_array(output, vectors(embedder, _data(files), chosen), embedder.width)


def search(
    model: ModelFile,
    corpus: Annotated[str, Argument(metavar="CORPUS", help="The texts to search: on lines, or in a table.")],
    queries: Annotated[str, Argument(metavar="[QUERIES]", help="One on each line; without it, standard input.")] = "-",
    threads: Threads = None,
    **options: Any,
) -> None:
    """Answer each query with the nearest lines of a corpus."""
    from plait._cli.tables import hit_lines
    from plait._training.searching import nearest
    from plait.formats._tables.writing import json_line

    check_apart_from([model, corpus, queries])
    embedder, chosen = _load(model, threads, options)._for_embedding(options)
    for found in nearest(embedder, corpus, queries, chosen):
        write(json_line(found) if chosen.json else hit_lines(found["hits"]))


def align(
    model: ModelFile,
    sound: Annotated[str, Argument(metavar="SOUND", help="A recording.")],
    text: Annotated[str, Argument(metavar="TEXT", help="A file with its transcript, or the words themselves.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="A .TextGrid, .srt or .vtt file, or a table.")
    ] = None,
    as_json: Json = False,
    encoding: Annotated[str, Option(metavar="NAME", help="The encoding of the transcript, such as cp1252.")] = "utf-8",
    precision: Precision = None,
    overwrite: Overwrite = False,
    threads: Threads = None,
) -> None:
    """Time the words of a recording's known transcript."""
    from plait._cli.files import read_transcript, write_times, writing_to
    from plait._cli.tables import word_times

    def aligned() -> dict[str, Any]:
        words = read_transcript(text, encoding)
        return _load(model, threads, {"precision": precision}).align(sound, words)

    if output:
        with writing_to(output, [model, sound, text], overwrite):
            return write_times(output, aligned)
    check_apart_from([model, sound, text])
    write(json.dumps(aligned()) if as_json else word_times(aligned()))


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
        Option(metavar="KIND", help="transformers, arpa, text or binary; without it, as .arpa or .bin say, or text."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a model for transformers, its n-grams as ARPA, or its embeddings for word2vec."""
    from plait._cli.files import check_folder_is_free, format_of, writing_to
    from plait._training.exporting import export_format

    if (format := export_format(output, format)) == "transformers":
        check_folder_is_free(output, model, overwrite)
        return _load(model).export(output, format)
    with writing_to(output, [model], overwrite, lambda path: format_of(path) == format):
        _load(model).export(output, format)


def serve(
    models: Annotated[list[str], Argument(metavar="MODEL...", help="Files from plait train, or names on the hub.")],
    port: Annotated[int, Option(metavar="N", help="The port to listen on; 0 takes any that is free.")] = 8000,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="If other machines can reach it, PLAIT_TOKEN must hold a secret.")
    ] = "127.0.0.1",
    queue: Annotated[int, Option(metavar="N", help="The most requests that may be under way.")] = 256,
    max_megabytes: Annotated[float, Option(metavar="M", help="The largest request.")] = 32,
    precision: Precision = None,
    threads: Threads = None,
) -> None:
    """Answer requests over HTTP, and show a page on which to try the models."""
    from plait import _serve
    from plait._cli.streams import show_progress
    from plait._training.train import use_threads

    use_threads(threads)
    show_progress("plait.serve")
    _serve.serve(*models, port=port, host=host, queue=queue, max_megabytes=max_megabytes, precision=precision)


def info(model: ModelFile) -> None:
    """Show what a model is and how it was trained."""
    from plait._cli.tables import table
    from plait._training.description import summary

    write(table(summary(_load(model)).items()))


def demo() -> None:
    """Train a small Tree-LSTM, and see what batching gains."""
    from plait._cli.demo import run_demo

    run_demo()


COMMANDS: list[Callable[..., None]] = [
    train, evaluate, report, compare, crossvalidate, predict, generate, embed, search, align, export, serve, info, demo,
]  # fmt: skip


def printed_answers(model: "Model", inputs: Any, given: dict[str, Any]) -> Iterator[str]:
    """`Model.predict` as a stream of text, in flat memory."""
    from plait._training.answering import lines

    task, options = model._for_call(given)
    return lines(task, inputs, options)


def _load(model: str, threads: int | None = None, options: Mapping[str, Any] = {}) -> "Model":
    from plait._training.train import use_threads
    from plait.tasks import load

    use_threads(threads)
    return load(model, precision=options.get("precision"))


def _data(files: list[str] | None) -> Any:
    from plait.formats._paths import Several

    return "-" if not files else files[0] if len(files) == 1 else Several(files)


def _with_targets(files: list[str], targets: str | None, task: str) -> Any:
    if targets is not None and task != "translate":
        raise InputError(f"a file of targets is for the task translate, and not for {task}")
    if targets is not None and len(files) > 1:
        raise InputError("a file of targets goes with one file of sources; join the others to it, or give tables")
    return _data(files) if targets is None else (files[0], targets)


def _with_settings(choices: dict[str, Any], settings: list[str]) -> dict[str, Any]:
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, such as dropout=0.3, but got {setting!r}")
        if key in choices:
            raise InputError(f"{key} is given twice; give it once")
        choices = choices | {key: value}
    return choices
