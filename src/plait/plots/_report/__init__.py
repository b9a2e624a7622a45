"""The report: one page with a model's scores, learning curves, pictures and most confident mistakes."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import plait
from plait._errors import InputError
from plait._training.description import summary
from plait._training.metric import score
from plait._training.model import Model, labelled
from plait._training.reader import Data
from plait._training.scores import label_rows, overall_rows
from plait.formats._paths import FilePath, suffix_of
from plait.formats._writing import check_replaceable, paths_in, replacing, reserving, start_of
from plait.plots._learning import learning_curves
from plait.plots._report import classifiers, markup, pretrained, sentences, sequences, words
from plait.plots._report.findings import Findings, Study
from plait.tasks._pretrained.base import PretrainedTask

_STUDIES: dict[str, Study] = classifiers.STUDIES | sentences.STUDIES | sequences.STUDIES | words.STUDIES


def report(model: Model | FilePath, data: Data, output: FilePath, *, overwrite: bool = False, **options: Any) -> None:
    """Writes the page of `plait report` to `output`. The data and the options are those of `Model.evaluate`.

    A file that is there, and is not a report, is replaced only with `overwrite`.
    """
    if isinstance(model, Model):
        return write_report(model, None, data, output, overwrite, options)
    return write_report(
        plait.load(model, precision=options.get("precision")), Path(model), data, output, overwrite, options
    )


def write_report(
    model: Model, model_file: Path | None, data: Any, output: FilePath, overwrite: bool, options: Mapping[str, Any]
) -> None:
    if suffix_of(output) not in (".html", ".htm"):
        raise InputError(f"{os.fspath(output)}: a report is a web page, so its name must end in .html")
    with reserving(output):
        check_replaceable(output, [model_file, data], overwrite, lambda path: markup.starts_like_page(start_of(path)))
        files = [Path(file) for file in paths_in(data) if file != "-"]
        title = f"{model_file.name if model_file else 'A model'} for {model.task}"
        page = markup.page(title + (f", on {files[0].resolve().name}" if files else ""), _body(model, data, options))
        with replacing(output) as stream:
            stream.write(page.encode(errors="backslashreplace"))


def _body(model: Model, data: Any, options: Mapping[str, Any]) -> list[markup.Html]:
    task, chosen = model._for_call(options)
    model = Model(task, model.history)
    examples = list(labelled(task, data, chosen))
    with plait.no_grad(), chosen.at_precision():
        scores = score(task.metric_type(task, chosen), examples)
        has_own = not isinstance(task, PretrainedTask) or task.name in ("classify", "image", "lm")
        study = _STUDIES.get(task.name) if has_own else pretrained.study
        findings = study(model, examples, scores, chosen) if study else Findings()

    body = [markup.heading("Scores"), markup.facts(overall_rows(scores)), markup.table(label_rows(scores))]
    if model.history:
        body += [markup.heading("Learning curves"), markup.figure(learning_curves(model))]
    if findings.figures:
        body += [markup.heading("Pictures"), *map(markup.figure, findings.figures)]
    body += [markup.heading(findings.heading), markup.paragraph(findings.explanation), *findings.mistakes]
    return [*body, markup.heading("The model"), markup.facts(summary(model).items())]
