"""A plait model as a component of spaCy's pipeline. It needs the extra `spacy`; see [spaCy](spacy.md)."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

import plait
from plait._errors import InputError, needs

with needs("spacy", "spacy", "plait.spacy"):
    from spacy.language import Language
    from spacy.parts_of_speech import IDS as PARTS_OF_SPEECH
    from spacy.tokens import Doc, Token
    from spacy.util import filter_spans

__all__ = ["Component"]

_OWN = {"json", "probabilities"}  # The options that choose the form of an answer.
_BLOCKED = 3  # The `ent_iob` of a token that starts an entity, or is kept from being in one.


@Language.factory("plait", default_config={"precision": None, "options": {}})
class Component:
    """What `nlp.add_pipe("plait", config={"model": path})` makes. It needs no import.

    Args:
        nlp: The pipeline.
        name: Its name there.
        model: What `plait.load` takes, for `parse`, `tag`, `classify` or embedding.
        precision: That of its matrix products.
        options: Those of `predict`, such as `labels`.
    """

    def __init__(self, nlp: Language, name: str, model: str, precision: str | None, options: dict[str, Any]) -> None:
        self.name, self.model, self.options = (
            name,
            plait.load(model, precision=precision),
            {key: options[key] for key in options.keys() - _OWN},
        )
        task: Any = self.model._for_call(self.options)[0]
        ways = {"parse": self._parse, "tag": self._tag, "classify": self._classify, "embed": self._embed}
        if task.name not in ways or task.reader_type.inputs_are_files:
            raise InputError(f"a Doc has no place for the answers of a model for {task.name}")
        self._annotate = self._find_entities if getattr(task, "scheme", None) else ways[task.name]
        self._task = task

    def __call__(self, doc: Doc) -> Doc:
        self._annotate([doc])
        return doc

    def pipe(self, docs: Iterable[Doc], batch_size: int = 256) -> Iterator[Doc]:
        """Annotates so many at once."""
        rest = iter(docs)
        while batch := list(itertools.islice(rest, batch_size)):
            self._annotate(batch)
            yield from batch

    def _records(self, inputs: list[Any], **options: Any) -> list[dict[str, Any]]:
        return self.model.predict(inputs, json=True, **options | self.options)

    def _classify(self, docs: Sequence[Doc]) -> None:
        has_labels = bool(self._task.labels_known())
        for doc, record in zip(docs, self._records([doc.text for doc in docs], probabilities=has_labels), strict=True):
            found = record["probabilities"] if has_labels else {"value": record["value"]}
            doc.cats.update({str(label): value for label, value in found.items()})

    def _embed(self, docs: Sequence[Doc]) -> None:
        for doc, vector in zip(docs, self.model.embed([doc.text for doc in docs], **self.options), strict=True):
            doc.vector = vector
            if not doc.tensor.size:  # spaCy saves no vector, but makes one again as the mean of this.
                doc.tensor = np.tile(vector, (len(doc), 1))

    def _find_entities(self, docs: Sequence[Doc]) -> None:
        """A span is widened to whole tokens. Entities that the Doc has already are kept."""
        for doc, record in zip(docs, self._records([doc.text for doc in docs]), strict=True):
            spans = (
                doc.char_span(own["start"], own["end"], own["label"], alignment_mode="expand")
                for own in record["spans"]
            )
            free = [
                span
                for span in spans
                if span and not any(token.ent_type or token.ent_iob == _BLOCKED for token in span)
            ]
            doc.set_ents(filter_spans(free), default="unmodified")
            doc.set_ents(
                [], outside=[doc[token.i : token.i + 1] for token in doc if not token.ent_iob], default="unmodified"
            )

    def _tag(self, docs: Sequence[Doc]) -> None:
        sentences = [words for doc in docs for words in _sentences(doc, [])]
        is_universal = set(self.model.labels) <= set(PARTS_OF_SPEECH)
        for words, record in zip(sentences, self._records(list(map(_forms, sentences))), strict=True):
            for token, tag in zip(words, record["tags"], strict=True):
                token.tag_, token.pos_ = tag, tag if is_universal else token.pos_

    def _parse(self, docs: Sequence[Doc]) -> None:
        reader = self._task.reader_type(self._task.settings.for_call({"json": True}), self._task)
        divided = reader.inputs(
            ["" if doc.has_annotation("SENT_START", require_complete=True) else doc.text for doc in docs]
        )
        each = [_sentences(doc, [own[0][0] for own in text.offsets()]) for doc, text in zip(docs, divided, strict=True)]
        parsed = iter(self.model.predict([_forms(words) for sentences in each for words in sentences], **self.options))
        for doc, sentences in zip(docs, each, strict=True):
            arcs = {}
            for tokens, sentence in zip(sentences, parsed, strict=False):
                for token, word in zip(tokens, sentence, strict=True):
                    _set_morphology(token, word)
                    if word.head is not None:
                        arcs[token.i] = (tokens[word.head - 1].i, word.deprel) if word.head else (token.i, "ROOT")
            if arcs:
                _set_arcs(doc, arcs)


def _sentences(doc: Doc, starts: Sequence[int]) -> list[list[Token]]:
    """They start at these characters, except where the Doc says for itself. White space is left out."""
    sentences, passed, is_due = list[list[Token]](), 0, True
    for token in doc:
        reached = passed if token.is_space else bisect.bisect(starts, token.idx)
        is_due |= reached > passed if token.is_sent_start is None else token.is_sent_start
        passed = reached
        if not token.is_space:
            sentences += [[]] if is_due else []
            sentences[-1].append(token)
            is_due = False
    return sentences


def _forms(tokens: Sequence[Token]) -> list[str]:
    return [" ".join(token.text.split()) for token in tokens]


def _set_morphology(token: Token, word: Any) -> None:
    """A column that the model did not learn is left as it was."""
    if word.upos in PARTS_OF_SPEECH:
        token.pos_ = word.upos
    if word.xpos != "_" or word.upos != "_":
        token.tag_ = word.upos if word.xpos == "_" else word.xpos
    if word.lemma != "_":
        token.lemma_ = word.lemma
    if "=" in word.feats:
        token.set_morph(word.feats)


def _set_arcs(doc: Doc, arcs: dict[int, tuple[int, str]]) -> None:
    """White space hangs from the word before it, or else from the first."""
    rows, before = [], min(arcs)
    for i in range(len(doc)):
        head, relation = arcs.get(i, (before, "dep"))
        rows.append([(head - i) % 2**64, doc.vocab.strings.add(relation)])
        before = i if i in arcs else before
    doc.from_array(["HEAD", "DEP"], np.array(rows, np.uint64))
