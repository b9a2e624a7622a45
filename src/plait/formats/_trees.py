"""Bracketed trees, as in the Penn and Stanford treebanks: `(3 (2 a) (4 gem))`."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from plait._errors import InputError
from plait.formats._lines import read_lines
from plait.formats._messages import emptiness, mistake, quoted
from plait.formats._paths import FilePath
from plait.formats._syntax import MOST_NODES_DRAWN, tree_diagram

MOST_NODES = 200_000

_WORD = re.compile(r"[^()\s]+", re.ASCII)  # Only ASCII white space divides tokens: a word may hold U+00A0.
_TOKEN = re.compile(rf"[()]|{_WORD.pattern}", re.ASCII)
_NOTES = ("ID", "METADATA")  # What the Penn historical corpora put beside a sentence's tree.

Result = TypeVar("Result")


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Tree:
    """A labelled node: a leaf with a `word`, or a branch with `children`. `str(tree)` is its brackets, on one line.

    No method recurses, so a tree may be of any depth.
    """

    label: str
    children: Sequence[Tree] = ()
    word: str | None = None

    def __post_init__(self) -> None:
        if bool(self.children) == (self.word is not None):
            raise InputError("a tree has either children or a word")
        for text in (self.label,) if self.children else (self.label, self.word):
            if not (isinstance(text, str) and _WORD.fullmatch(text)):
                raise InputError(f"a label or a word is text with no spaces or brackets, but this is {text!r}")

    @staticmethod
    def parse(text: str) -> Tree:
        """The one tree that `text` spells out."""
        trees = list(_parse(enumerate(text.split("\n"), 1), quoted(text)))
        if len(trees) > 1:
            raise InputError(f"{quoted(text)}: found {len(trees)} trees, expected one")
        return trees[0]

    def nodes(self) -> list[Tree]:
        """Every node, from left to right with children before their parent. The root is last."""
        nodes, waiting = [], [self]
        while waiting:
            node = waiting.pop()
            nodes.append(node)
            waiting.extend(node.children)
        return nodes[::-1]

    def fold(self, visit: Callable[[Tree, list[Result]], Result]) -> Result:
        """Calls `visit(node, results_of_its_children)` in the order of `nodes()`, and returns the root's result."""
        results: list[Result] = []
        for node in self.nodes():
            first_child = len(results) - len(node.children)
            results[first_child:] = [visit(node, results[first_child:])]
        return results[0]

    def __str__(self) -> str:
        pieces: list[str] = []
        waiting: list[Tree | None] = [self]  # None stands for a closing bracket.
        while waiting:
            node = waiting.pop()
            if node is None:
                pieces.append(")")
            else:
                pieces.append(f" ({node.label}" if node.children else f" ({node.label} {node.word}")
                waiting += [None, *reversed(node.children)]
        return "".join(pieces)[1:]

    def __repr__(self) -> str:
        return f"Tree.parse({str(self)!r})"

    def _repr_svg_(self) -> str | None:
        return tree_diagram(self).svg() if len(self.nodes()) <= MOST_NODES_DRAWN else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tree) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __reduce__(self) -> tuple[Callable[[str], Tree], tuple[str]]:
        return Tree.parse, (str(self),)


def read_trees(path: FilePath, *, encoding: str = "utf-8") -> Iterator[Tree]:
    """Yields the trees of a file as it reads them. A tree may span lines and have an unlabelled outer bracket.

    That bracket is dropped, and with it any `(ID name)` that it holds beside the tree.
    """
    return _parse(read_lines(path, encoding), path)


@dataclass(slots=True)
class _Bracket:
    """A bracket that is still open."""

    line: int
    texts: list[str] = field(default_factory=list)  # Its label, then its word.
    children: list[Tree] = field(default_factory=list)


def _parse(lines: Iterable[tuple[int, str]], path: FilePath) -> Iterator[Tree]:
    brackets: list[_Bracket] = []
    trees = nodes = 0
    for number, line in lines:
        for match in _TOKEN.finditer(line):
            token = match[0]
            if token == "(":
                nodes = nodes + 1 if brackets else 1
                if nodes > MOST_NODES:
                    cause = f"the tree has more than the limit of {MOST_NODES:,} nodes; is a ')' missing?"
                    raise mistake(path, brackets[0].line, cause)
                brackets.append(_Bracket(number))
            elif not brackets:
                raise mistake(path, number, _outside_brackets(token))
            elif token != ")":
                bracket = brackets[-1]
                if bracket.children or len(bracket.texts) == 2:
                    cause = f"{quoted(token)} has no bracket of its own; write each word as (label word)"
                    raise mistake(path, number, cause)
                bracket.texts.append(sys.intern(token))
            else:
                tree = _close(brackets.pop(), path, outermost=not brackets)
                if brackets:
                    brackets[-1].children.append(tree)
                else:
                    trees += 1
                    yield tree
    if brackets:
        raise mistake(
            path, brackets[0].line, f"unbalanced brackets: the tree that starts here lacks {len(brackets)} ')'"
        )
    if not trees:
        raise emptiness(path, "trees such as (3 (2 a) (4 gem))")


def _outside_brackets(token: str) -> str:
    if token == ")":
        return "unbalanced brackets: a ')' closes nothing"
    return f"found {quoted(token)} outside brackets; expected trees such as (3 (2 a) (4 gem))"


def _close(bracket: _Bracket, path: FilePath, *, outermost: bool) -> Tree:
    match bracket.texts, bracket.children:
        case [label, word], []:
            return Tree(label, word=word)
        case [label], [_, *_]:
            return Tree(label, tuple(bracket.children))
        case [], [tree] if outermost:
            return tree
        case [], children if outermost and len(trees := [tree for tree in children if tree.label not in _NOTES]) == 1:
            return trees[0]
        case [], _:
            cause = "a bracket has no label; give every node one, such as _ where it is not known"
        case [text], _:
            cause = f"a bracket holds only {quoted(text)}; write each word as (label word)"
        case _:
            cause = f"{quoted(bracket.texts[1])} is followed by a '('; is a ')' missing?"
    raise mistake(path, bracket.line, cause)
