"""The commands and their flags. Each imports what it needs when it runs, so that `--help` is quick."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from plait._cli.flags import (
    Beam,
    Carry,
    Encoding,
    Header,
    Json,
    Label,
    LabelledFile,
    Lm,
    LmWeight,
    ModelFile,
    Positive,
    Raw,
    TagColumn,
    Target,
    Text,
    Threads,
    TokenColumn,
)  # fmt: skip
from plait._cli.tables import comparison_table, score_tables, table
from plait._errors import InputError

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
def train(
    task: Annotated[str, Argument(metavar="TASK", help="What to learn, such as parse.")],
    data: Annotated[str, Argument(metavar="TRAIN", help="The training data.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")],
    dev: Annotated[
        str | None, Option(metavar="FILE", help="Data that chooses the best epoch; without it, a tenth of TRAIN.")
    ] = None,
    arch: Annotated[str | None, Option(metavar="NAME", help="The architecture.")] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="The most passes over the data.")] = None,
    minutes: Annotated[float | None, Option(metavar="M", help="The most wall time, in place of epochs.")] = None,
    seed: Annotated[int, Option(metavar="N", help="The seed of every random choice.")] = 0,
    threads: Threads = None,
    vectors: Annotated[
        str | None, Option(metavar="FILE", help="Word vectors: GloVe, word2vec, .vec or a model.")
    ] = None,
    encoder: Annotated[
        str | None,
        Option(
            metavar="NAME", help="classify, tag, parse: start from this pretrained encoder, on the hub or in a folder."
        ),
    ] = None,
    freeze: Annotated[bool, Option("--freeze", help="Keep that encoder as it is.")] = False,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting; may be repeated.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from MODEL.checkpoint, if it is there.")] = False,
    encoding: Encoding = "utf-8",
    token_column: TokenColumn = None,
    tag_column: TagColumn = None,
    label: Label = None,
    text: Text = None,
    header: Header = None,
    objective: Annotated[
        str | None,
        Option(metavar="KIND", help="table: classification or regression; without it, as the labels suggest."),
    ] = None,
    tokens: Annotated[
        str | None, Option(metavar="KIND", help="lm, translate, caption: words, characters or, but for lm, subwords.")
    ] = None,
    target: Target = None,
    dev_target: Annotated[str | None, Option(metavar="FILE", help="translate: those of the dev file.")] = None,
) -> None:
    """Train a model for a task."""
    from plait._cli.progress import progress
    from plait._training.checkpoint import checkpoint_path
    from plait._training.train import on_every_rank, train_model, use_threads
    from plait.tasks._opening import open_vectors
    from plait.tasks._registry import find_task

    choices = {"arch": arch, "epochs": epochs, "minutes": minutes, "seed": seed, "encoding": encoding}
    choices |= _given(token_column=token_column, tag_column=tag_column)
    choices |= _given(label=label, text=text, header=header, objective=objective, tokens=tokens)
    choices |= _given(encoder=encoder, freeze=freeze or None)
    choices |= dict(map(_key_and_value, settings or []))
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
def evaluate(
    model: ModelFile,
    file: LabelledFile,
    as_json: Json = False,
    threads: Threads = None,
    encoding: Encoding = "utf-8",
    raw: Raw = False,
    token_column: TokenColumn = None,
    tag_column: TagColumn = None,
    label: Label = None,
    text: Text = None,
    header: Header = None,
    positive: Positive = None,
    carry: Carry = None,
    target: Target = None,
    beam: Beam = None,
    lm: Lm = None,
    lm_weight: LmWeight = None,
) -> None:
    """Score a model on labelled data."""
    from plait._training.train import use_threads
    from plait.tasks import load

    use_threads(threads)
    options = _given(encoding=encoding, raw=raw or None, token_column=token_column, tag_column=tag_column)
    options |= _given(label=label, text=text, header=header, positive=positive, carry=carry)
    options |= _given(beam=beam, lm=lm, lm_weight=lm_weight)
    loaded = load(model)
    scores = loaded.evaluate(_with_targets(file, target, loaded.task), **options)
    _write(json.dumps(scores) if as_json else score_tables(scores))


@app.command()
def report(
    model: ModelFile,
    file: LabelledFile,
    output: Annotated[Path, Option("--output", "-o", metavar="PAGE", help="Where to write.")] = Path("report.html"),
    threads: Threads = None,
    encoding: Encoding = "utf-8",
    raw: Raw = False,
    token_column: TokenColumn = None,
    tag_column: TagColumn = None,
    label: Label = None,
    text: Text = None,
    header: Header = None,
    positive: Positive = None,
    carry: Carry = None,
    target: Target = None,
    beam: Beam = None,
    lm: Lm = None,
    lm_weight: LmWeight = None,
) -> None:
    """Write a web page of a model's scores, pictures and mistakes."""
    from plait._training.train import use_threads
    from plait.plots._report import write_report
    from plait.tasks import load

    use_threads(threads)
    options = _given(encoding=encoding, raw=raw or None, token_column=token_column, tag_column=tag_column)
    options |= _given(label=label, text=text, header=header, positive=positive, carry=carry)
    options |= _given(beam=beam, lm=lm, lm_weight=lm_weight)
    _spare(model, output, "the report")
    loaded = load(model)
    write_report(loaded, model.name, _with_targets(file, target, loaded.task), output, options)


@app.command()
def compare(
    a: Annotated[Path, Argument(metavar="A", help="A model.")],
    b: Annotated[Path, Argument(metavar="B", help="Another model of the same task.")],
    file: LabelledFile,
    as_json: Json = False,
    threads: Threads = None,
    encoding: Encoding = "utf-8",
    token_column: TokenColumn = None,
    tag_column: TagColumn = None,
    label: Label = None,
    text: Text = None,
    header: Header = None,
    positive: Positive = None,
    carry: Carry = None,
    target: Target = None,
    beam: Beam = None,
    lm: Lm = None,
    lm_weight: LmWeight = None,
) -> None:
    """Test whether two models really differ on labelled data."""
    from plait import tasks
    from plait._training.train import use_threads

    use_threads(threads)
    options = _given(encoding=encoding, token_column=token_column, tag_column=tag_column)
    options |= _given(label=label, text=text, header=header, positive=positive, carry=carry)
    options |= _given(beam=beam, lm=lm, lm_weight=lm_weight)
    first = tasks.load(a)
    comparison = tasks.compare(first, tasks.load(b), _with_targets(file, target, first.task), **options)
    _write(json.dumps(comparison._asdict()) if as_json else comparison_table(comparison, str(a), str(b)))


@app.command()
def predict(
    model: ModelFile,
    file: Annotated[str, Argument(metavar="[FILE]", help="The inputs; - is standard input.")] = "-",
    threads: Threads = None,
    encoding: Encoding = "utf-8",
    input: Annotated[
        str | None,
        Option(
            metavar="KIND",
            help="parse: conllu, text (running prose), lines (a sentence a line) or tokens (a tokenised sentence a "
            "line); without it, a name in .conllu or .conll means conllu, and any other text. tag: columns or tokens. "
            "classify: lines or table.",
        ),
    ] = None,
    token_column: TokenColumn = None,
    text: Text = None,
    header: Header = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="classify, table, image: add each label's probability.")
    ] = False,
    words: Annotated[bool, Option("--words", help="lm: write a table of each word's surprisal, in bits.")] = False,
    next: Annotated[int | None, Option(metavar="K", help="lm: write the K likeliest words after each line.")] = None,
    top: Annotated[int | None, Option(metavar="K", help="vectors: how many words to write; without it, 10.")] = None,
    beam: Beam = None,
    nbest: Annotated[
        int | None, Option(metavar="K", help="translate, caption: write the K best texts, each with its score.")
    ] = None,
    lm: Lm = None,
    lm_weight: LmWeight = None,
) -> None:
    """Write a model's answer for each input, in order."""
    from plait._training.model import printed_answers
    from plait._training.train import use_threads
    from plait.tasks import load

    use_threads(threads)
    options = _given(encoding=encoding, input=input, token_column=token_column)
    options |= _given(text=text, header=header, probabilities=probabilities or None)
    options |= _given(words=words or None, next=next, top=top, beam=beam, nbest=nbest, lm=lm, lm_weight=lm_weight)
    for answer in printed_answers(load(model), file, options):
        _write(answer)


@app.command()
def generate(
    model: ModelFile,
    prompt: Annotated[str, Option(metavar="TEXT", help="lm: the start of each line. handwriting: what to write.")] = "",
    count: Annotated[int | None, Option(metavar="N", help="How many samples; without it, one.")] = None,
    temperature: Annotated[
        float | None, Option(metavar="T", help="lm: below 1 is safer, above 1 wilder, and 0 takes the likeliest word.")
    ] = None,
    neatness: Annotated[
        float | None,
        Option(metavar="B", help="handwriting: 0 is as varied as the data, and 5 very neat; without it, 1."),
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Makes the samples repeat.")] = None,
    max_length: Annotated[int | None, Option(metavar="N", help="lm: the most tokens added; without it, 500.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Where to write. A name in .svg draws handwriting.")
    ] = None,
    threads: Threads = None,
) -> None:
    """Sample text from a language model, or handwriting."""
    from plait._training.model import generated, save_samples
    from plait._training.train import use_threads
    from plait.tasks import load

    use_threads(threads)
    options = _given(count=count, temperature=temperature, neatness=neatness, seed=seed, max_length=max_length)
    if output is None or output == Path("-"):
        for sample in generated(load(model), prompt, options):
            _write(str(sample))
    else:
        _spare(model, output, "the output")
        save_samples(load(model), prompt, options, output)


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
    from plait.tasks import load

    _spare(model, output, "the export")
    load(model).export(output, format)


@app.command()
def info(model: ModelFile) -> None:
    """Show what a model is and how it was trained."""
    from plait._training.model import summary
    from plait.tasks import load

    _write(table(summary(load(model)).items()))


@app.command()
def demo() -> None:
    """Train a small Tree-LSTM, and see what batching gains."""
    from plait._cli.demo import run_demo

    run_demo()


def _write(text: str) -> None:
    """In UTF-8, whatever the locale."""
    sys.stdout.buffer.write(f"{text}\n".encode(errors="backslashreplace"))
    sys.stdout.buffer.flush()


def _given(**flags: Any) -> dict[str, Any]:
    """Only the flags that were used, so that a task refuses one that is not its own."""
    return {name: value for name, value in flags.items() if value is not None}


def _spare(model: Path, output: Path, what: str) -> None:
    if output.resolve() == model.resolve():
        raise InputError(f"{output}: {what} would replace its own model; name another file for it")


def _with_targets(file: str, targets: str | None, task: str) -> str | tuple[str, str]:
    if targets is not None and task != "translate":
        raise InputError(f"a file of targets is for the task translate, and not for {task}")
    return file if targets is None else (file, targets)


def _key_and_value(setting: str) -> tuple[str, str]:
    key, equals, value = setting.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as dropout=0.3, but got {setting!r}")
    return key, value
