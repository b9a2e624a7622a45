"""Dependency trees and bracketed trees."""

from plait._errors import InputError
from plait.formats import Sentence, Tree
from plait.formats._syntax import MOST_NODES_DRAWN, MOST_WORDS_DRAWN, dependency_diagram, tree_diagram
from plait.plots._figure import Figure, from_diagram


def dependencies(sentence: Sentence, gold: Sentence | None = None, *, title: str | None = None) -> Figure:
    """A sentence's arcs, from head to dependent. Those that differ from `gold` are dashed, and gold's hang below."""
    if not isinstance(sentence, Sentence) or not isinstance(gold, Sentence | None):
        raise InputError("expected a plait.formats.Sentence, as read_conllu and a model for parse give")
    if len(sentence) > MOST_WORDS_DRAWN:
        raise InputError(f"the sentence has {len(sentence):,} words, and a picture has room for {MOST_WORDS_DRAWN}")
    if gold is not None and len(gold) != len(sentence):
        raise InputError(f"the sentence has {len(sentence)} words, but the gold one has {len(gold)}")
    return from_diagram(dependency_diagram(sentence, gold), title)


def tree(tree: Tree | str, *, title: str | None = None) -> Figure:
    """A tree, or its brackets. If its labels are grades of sentiment, they run from orange for 0 to blue for 4."""
    tree = Tree.parse(tree) if isinstance(tree, str) else tree
    if not isinstance(tree, Tree):
        raise InputError(f"expected a plait.formats.Tree or its brackets as text, but found a {type(tree).__name__}")
    if (count := len(tree.nodes())) > MOST_NODES_DRAWN:
        raise InputError(f"the tree has {count:,} nodes, and a picture has room for {MOST_NODES_DRAWN:,}")
    return from_diagram(tree_diagram(tree), title)
