"""The measures against the official scorer, on two random analyses of one random text."""

import io
import itertools
import random

import pytest
from udtools import udeval

from fixtures.treebank import conllu, random_heads
from plait.formats import Sentence, Word
from plait.tasks._builtin.parse.scores import MEASURES, counts_of, scores_of


def pieces(items, cuts):
    return [items[start:end] for start, end in itertools.pairwise([0, *sorted(cuts), len(items)])]


def analysis(text, seed, slips):
    """The same seed gives the same analysis, but for choices at which `slips` says to differ."""

    def choose(*place):
        return random.Random(f"{seed} {place} {slips(place)}")

    tokens = pieces(list(enumerate(text)), [i for i in range(1, len(text)) if choose("token", i).random() < 0.5])
    ends = [i for i in range(1, len(tokens)) if choose("end", tokens[i][0]).random() < 0.2]
    for sentence in pieces(tokens, ends):
        forms, ranges = [], []
        for token in sentence:
            form, split = " ".join(letter for _, letter in token), choose("split", token[0])
            parts = split.choices(["a", "B", "b", "a b"], k=split.choice([2, 3])) if split.random() < 0.3 else [form]
            if len(parts) > 1:
                ranges.append((len(forms), f"{len(forms) + 1}-{len(forms) + len(parts)}\t{form}" + "\t_" * 8))
            forms += [(part, token[0], i) for i, part in enumerate(parts)]
        heads, words = random_heads(choose("tree", sentence[0][0]), len(forms)), []
        for id, (form, *place) in enumerate(forms, 1):
            options = ["_ab", "NV", "xy", ["_", "Case=A|Number=B", "Number=B|Case=A", "Own=C"]]
            options.append(["obj", "obj:x", "nsubj", "det", "case", "punct"])
            *tags, deprel = [choose(i, *place).choice(values) for i, values in enumerate(options)]
            words.append(Word(id, form, *tags, heads[id - 1], deprel))
        yield Sentence(words, (), ranges)


@pytest.mark.parametrize("seed", range(40))
def test_the_measures_equal_the_official_ones(seed):
    choose = random.Random(seed)
    text = choose.choices("abB", k=150)
    gold = list(analysis(text, seed, lambda _: False))
    system = list(analysis(text, seed, lambda _: choose.random() < [0.02, 0.1, 0.5][seed % 3]))

    official = udeval.evaluate(*(udeval.load_conllu(io.StringIO(conllu(each)), "", {}) for each in (gold, system)))
    expected = {name.lower(): 100 * score.f1 for name, score in official.items() if name.lower() in MEASURES}
    assert scores_of(counts_of(gold, system), MEASURES) == pytest.approx(expected)
