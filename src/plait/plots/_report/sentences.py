"""The studies of `parse`, `tag` and `trees`."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

import plait
from plait import Tensor
from plait._training.metric import Scores
from plait._training.model import Model
from plait.formats import Sentence, Tree
from plait.formats._columns import Tagged
from plait.formats._syntax import MOST_NODES_DRAWN, MOST_WORDS_DRAWN, dependency_diagram, tree_diagram
from plait.formats._words import composed
from plait.plots._confusion import confusion
from plait.plots._figure import Figure, task_of
from plait.plots._report import markup
from plait.plots._report.findings import Findings, Study, counted, percent, sampled, top_mistakes
from plait.plots._trees import dependencies, tree
from plait.tasks._builtin.parse.task import Parse
from plait.tasks._builtin.tag.task import Tag
from plait.tasks._builtin.trees import Trees
from plait.tasks._shared.targets import log_probabilities

_TYPICAL_WORDS, _CONTEXT = 9, 20


def _probabilities(losses: Iterable[Tensor]) -> list[float]:
    return [math.exp(-max(0, loss.item())) for loss in list(losses)]


def _confusion(pairs: Iterable[tuple[str, str]], title: str) -> list[Figure]:
    known = [(composed(true), found) for true, found in pairs if true != "_"]
    return [confusion([true for true, _ in known], [found for _, found in known], title=title)] if known else []


def of_parse(model: Model, examples: list[Sentence], scores: Scores, options: Any) -> Findings:
    """A parser is judged by its arcs, and a model with no parser by its other columns."""
    task, golds = task_of(model, Parse), sampled(examples)
    judged = sorted(task.columns & {"head", "deprel"} if task.parser else task.columns)
    pairs, wrong = [], list[tuple[float, tuple[Sentence, Sentence]]]()
    for group in task.groups(golds):
        pairs += (answered := list(zip(group, task.predict(group, options), strict=True)))
        missed = [(gold, found) for gold, found in answered if _differences(gold, found, judged)]
        encoded = zip(task.encoder([[word.form for word in gold] for gold, _ in missed]), missed, strict=True)
        losses = (
            task.parser.loss(states.upper, task.relations.arcs(found), 0)
            if task.parser
            else task.morphology.loss(states, task.morphology.labels(found), 0)
            for states, (_, found) in encoded
        )
        wrong += zip(_probabilities(losses), missed, strict=True)

    mistakes = []
    for sure, (gold, found) in top_mistakes(wrong):
        fields: dict[str, object] = {"Text": gold.text, "Wrong": "; ".join(_differences(gold, found, judged))}
        drawn = (
            markup.drawing(dependency_diagram(found, gold).svg(), "Its tree") if len(gold) <= MOST_WORDS_DRAWN else None
        )
        mistakes.append(markup.mistake(fields | {"Sure": percent(sure)}, drawn))
    gold, found = min(pairs, key=lambda pair: abs(len(pair[0]) - _TYPICAL_WORDS))
    figures = (
        [dependencies(found, gold, title="A sentence, as the model reads it")] if len(gold) <= MOST_WORDS_DRAWN else []
    )
    for column, name in ("upos", "parts of speech"), ("deprel", "relations"):
        if column in task.columns:
            words = (pair for gold, found in pairs for pair in zip(gold, found, strict=True))
            figures += _confusion(((getattr(a, column), getattr(b, column)) for a, b in words), f"Confusions of {name}")
    order = (
        "These have the highest probability for the whole wrong answer, on gold words. A wrong arc is dashed, and "
        "the right one hangs below the words."
    )
    return Findings(figures, mistakes, counted(len(wrong), len(golds), len(examples), "sentences", order))


def _differences(gold: Sentence, found: Sentence, columns: Sequence[str]) -> list[str]:
    def name(column: str, value: Any) -> str:
        return composed(value if column != "head" else f"“{gold[value - 1].form}”" if value else "the root")

    values = ((a, c, getattr(a, c), getattr(b, c)) for a, b in zip(gold, found, strict=True) for c in columns)
    return [
        f"the {column} of “{word.form}” is {name(column, true)}, not {name(column, own)}"
        for word, column, true, own in values
        if true not in (None, "_") and composed(str(true)) != composed(str(own))
    ]


def of_tag(model: Model, examples: list[Tagged], scores: Scores, options: Any) -> Findings:
    task, golds = task_of(model, Tag), sampled(examples)
    tags, wrong = list[tuple[str, str]](), list[tuple[float, tuple[Tagged, Tagged]]]()
    for group in task.groups([(token, composed(tag)) for token, tag in gold] for gold in golds):
        answered = list(
            zip(group, task.predict([[token for token, _ in gold] for gold in group], options), strict=True)
        )
        tags += [(a, b) for gold, found in answered for (_, a), (_, b) in zip(gold, found, strict=True)]
        missed = [(gold, found) for gold, found in answered if gold != found]
        encoded = task.encoder([[token for token, _ in found] for _, found in missed])
        emissions, labels = map(task.emissions, encoded), (task.labels(found) for _, found in missed)
        wrong += zip(_probabilities(map(task.crf or plait.cross_entropy, emissions, labels)), missed, strict=True)

    mistakes = []
    for sure, (gold, found) in top_mistakes(wrong):
        first = next(i for i, (a, b) in enumerate(zip(gold, found, strict=True)) if a != b)
        right, own = (
            [
                token if tag == "O" else f"{token}/{tag}"
                for token, tag in tagged[max(0, first - _CONTEXT) : first + 2 * _CONTEXT]
            ]
            for tagged in (gold, found)
        )
        fields = {"Right": markup.marked(right, own), "Model": markup.marked(own, right), "Sure": percent(sure)}
        mistakes.append(markup.mistake(dict(fields)))
    if task.scheme:
        tags = [(a[2:] or a, b[2:] or b) for a, b in tags]
    figures = _confusion(tags, "Confusions of tokens, by kind of span" if task.scheme else "Confusions of tags")
    order = "These have the highest probability for the whole wrong sequence."
    return Findings(figures, mistakes, counted(len(wrong), len(golds), len(examples), "sentences", order))


def of_trees(model: Model, examples: list[Tree], scores: Scores, options: Any) -> Findings:
    task = task_of(model, Trees)
    roots = np.exp(log_probabilities(np.array([logits[-1] for logits in task.over_groups(task.run, examples)])))
    answers = [task.labels[i] for i in roots[:, -len(task.labels) :].argmax(axis=1)]
    wrong = [
        (row.max(), gold)
        for row, own, gold in zip(roots, answers, examples, strict=True)
        if own != composed(gold.label)
    ]
    mistakes = []
    for sure, gold in top_mistakes(wrong):
        [found], nodes = task.predict([gold], options), gold.nodes()
        fields = {"Text": " ".join(node.word for node in nodes if node.word), "Right": gold.label, "Model": found.label}
        drawn = (
            markup.drawing(tree_diagram(found).svg(), "The model's labels") if len(nodes) <= MOST_NODES_DRAWN else None
        )
        mistakes.append(markup.mistake({**fields, "Sure": percent(sure)}, drawn))
    figures = _confusion(zip((gold.label for gold in examples), answers, strict=True), "Confusions at the root")
    typical = min(examples, key=lambda gold: abs(len(gold.nodes()) - 2 * _TYPICAL_WORDS))
    if len(typical.nodes()) <= MOST_NODES_DRAWN:
        figures += [tree(task.predict([typical], options)[0], title="A tree, as the model labels it")]
        figures += [tree(typical, title="The same tree, as the data labels it")]
    order = "These have the highest probability for the wrong label. The trees show the model's labels."
    return Findings(figures, mistakes, counted(len(wrong), len(examples), len(examples), "roots", order))


STUDIES: dict[str, Study] = {"parse": of_parse, "tag": of_tag, "trees": of_trees}
