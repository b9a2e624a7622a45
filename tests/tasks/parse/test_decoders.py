import random

import pytest

from fixtures.treebank import is_tree, random_heads
from plait.tasks._builtin.parse.lemmas import Script
from plait.tasks._builtin.parse.transitions import Action, Configuration, oracle


def crosses(heads):
    arcs = [sorted(arc) for arc in enumerate(heads, 1)]
    return any(a < c < b < d for a, b in arcs for c, d in arcs)


def test_the_oracle_builds_any_tree_and_swaps_only_for_crossing_arcs():
    choose = random.Random(0)
    for words in [*range(1, 13)] * 100 + [150]:
        heads = random_heads(choose, words)
        state, built, actions = Configuration(words), [None] * words, oracle(heads)
        for action in actions:
            assert action in state.allowed()
            if arc := state.arc(action):
                built[arc[0] - 1] = arc[1]
            state.apply(action)
        assert state.is_final() and built == heads
        assert (Action.SWAP in actions) == crosses(heads)


def test_the_oracle_swaps_whole_phrases():
    # A hearing is scheduled on the issue today: swapping word by word would take six.
    assert oracle([2, 3, 0, 3, 2, 7, 5, 4]).count(Action.SWAP) == 2


def test_any_allowed_actions_end_in_a_tree():
    choose = random.Random(0)
    for words in [*range(1, 20)] * 20:
        state, heads = Configuration(words), [None] * words
        while not state.is_final():
            if arc := state.arc(action := choose.choice(state.allowed())):
                heads[arc[0] - 1] = arc[1]
            state.apply(action)
        assert is_tree(heads)


@pytest.mark.parametrize(
    ("form", "lemma", "other_form", "other_lemma"),
    [
        ("Cities", "city", "ponies", "pony"),
        ("gemacht", "machen", "gesagt", "sagen"),
        ("Ankara'da", "Ankara", "İzmir'de", "İzmir"),
        ("evde", "ev", "İşte", "iş"),
        ("went", "go", "x", ""),
    ],
)
def test_an_edit_script_carries_over_to_other_words(form, lemma, other_form, other_lemma):
    script = Script.between(form, lemma)
    assert (script.apply(form), script.apply(other_form)) == (lemma, other_lemma)
