"""A task that puts the accents back into text that was typed without them. It learns from any text that has them."""

import unicodedata
from dataclasses import dataclass

import plait
from plait import nn
from plait.formats import read_lines
from plait.tasks import DescentSettings, Metric, Reader, Task, option, setting


def letters_of(line):
    """Each letter with its accents, which may be none: `né` gives `n` and nothing, then `e` and an acute."""
    letters = []
    for character in unicodedata.normalize("NFD", line):
        if letters and unicodedata.combining(character):
            letters[-1] = letters[-1][0], letters[-1][1] + character
        else:
            letters.append((character, ""))
    return letters


@dataclass(frozen=True, kw_only=True)
class AccentSettings(DescentSettings):
    lr: float = setting(0.01, "The first learning rate")
    hidden_size: int = setting(64, "The units of the BiLSTM, each way", least=1)
    decomposed: bool = option(False, "Write each accent as a character of its own", commands=["predict"])


class LineReader(Reader):
    def read(self, source):
        return (line for _, line in read_lines(source, self.options.encoding))

    def flaw(self, example):
        return None if example else "with no letters"


class Accuracy(Metric):
    def counts(self, example, answer):
        pairs = list(zip(letters_of(example), letters_of(answer), strict=True))
        right = sum(true == found for true, found in pairs)
        return {"letters": len(pairs), "right letters": right, "lines": 1, "right lines": right == len(pairs)}

    def scores(self, counts):
        return {unit: 100 * counts[f"right {unit}"] / counts[unit] for unit in ("letters", "lines")}


class Accents(Task):
    """Restore the accents of a text."""

    name = "accents"
    reader_type = LineReader
    settings_type = AccentSettings
    metric_type = Accuracy

    @classmethod
    def create(cls, settings, examples, vectors):
        letters, accents = zip(*(letter for line in examples for letter in letters_of(line)), strict=True)
        return cls(settings, {"letters": sorted(set(letters)), "accents": sorted(set(accents))})

    def __init__(self, settings, config):
        super().__init__(settings, config)
        self.ids = {letter: i for i, letter in enumerate(config["letters"], 1)}  # Any other letter is 0.
        self.embed = nn.Embedding(len(self.ids) + 1, settings.hidden_size)
        self.lstm = nn.LSTM(settings.hidden_size, settings.hidden_size, bidirectional=True)
        self.classifier = nn.Linear(2 * settings.hidden_size, len(config["accents"]))

    def logits(self, letters):
        states, _ = self.lstm(self.embed([self.ids.get(letter, 0) for letter, _ in letters]))
        return self.classifier(states)

    def loss(self, example, random):
        letters = letters_of(example)
        targets = [self.config["accents"].index(accents) for _, accents in letters]
        return plait.cross_entropy(self.logits(letters), targets)

    def answer(self, input, options):
        if not (letters := letters_of(input)):
            return ""
        accents = [self.config["accents"][i] for i in self.logits(letters).numpy().argmax(axis=1)]
        text = "".join(letter + own for (letter, _), own in zip(letters, accents, strict=True))
        return text if options.decomposed else unicodedata.normalize("NFC", text)
