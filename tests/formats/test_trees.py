import contextlib
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plait._errors import InputError
from plait.formats import Tree, read_trees
from plait.formats._trees import MOST_NODES

GEM = Tree("3", [Tree("2", word="a"), Tree("4", word="gem")])


def read(tmp_path, text):
    (tmp_path / "trees.txt").write_bytes(text.encode())
    return list(read_trees(tmp_path / "trees.txt"))


@pytest.mark.parametrize(
    "text",
    [
        "(3 (2 a) (4 gem))\n",
        "(3(2 a)(4 gem))",
        "\n\n(3\r\n\t(2 a)\r\n\t(4\r\n gem )\r\n)\r\n\n",
        "( (3 (2 a) (4 gem)) )",
        "((3 (2 a) (4 gem)))",
    ],
)
def test_layout_makes_no_difference(tmp_path, text):
    assert read(tmp_path, text * 2) == [GEM, GEM]


def test_a_tree_has_the_parts_that_were_written():
    tree = Tree.parse("(S (NP (NN 8\u00a01/2)) (VP (VB runs)) (. .))")
    assert [(node.label, node.word, len(node.children)) for node in tree.nodes()] == [
        ("NN", "8\u00a01/2", 0),
        ("NP", None, 1),
        ("VB", "runs", 0),
        ("VP", None, 1),
        (".", ".", 0),
        ("S", None, 3),
    ]
    assert tree.fold(lambda node, children: node.word or children) == [["8\u00a01/2"], ["runs"], "."]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(2 a)\n(3 (2 a) (4 gem)\n(2 b)\n", r"line 2: unbalanced brackets.*lacks 1 '\)'"),
        ("(2 a)\n(3 (2 a) (4 gem)))\n", r"line 2: unbalanced brackets: a '\)' closes nothing"),
        ("(2 a)\n(3 (2 a (4 gem))\n", r"line 2: 'a' is followed by a '\('"),
        ("(2 a)\n(NP the dog)", "line 2: 'dog' has no bracket of its own"),
        ("(S (NP I) run)", "line 1: 'run' has no bracket of its own"),
        ("(3 (a) (gem))", "line 1: a bracket holds only 'a'"),
        ("((2 a) (4 gem))", "line 1: a bracket has no label"),
        ("(3 ((2 a)) (4 gem))", "line 1: a bracket has no label"),
        ("((2 a) (4 gem) (ID x))", "line 1: a bracket has no label"),
        ("()", "line 1: a bracket has no label"),
        ("label\ttext\n", "line 1: found 'label' outside brackets"),
        ("", "it is empty"),
        ("\n \n", "it is empty"),
        pytest.param("(2 a)\n" + "(2 " * (MOST_NODES + 1), "line 2: the tree has more than the limit", id="huge"),
    ],
)
def test_mistakes_name_the_file_the_line_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"trees.txt[,:] {message}"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Tree("2"),
        lambda: Tree("2", [GEM], "word"),
        lambda: Tree(2, word="a"),
        lambda: Tree("2", word="New York"),
        lambda: Tree("2", word=":)"),
        lambda: Tree.parse("(2 a) (2 b)"),
    ],
)
def test_a_tree_that_could_not_be_written_and_read_back_is_refused(make):
    with pytest.raises(InputError):
        make()


def test_nothing_recurses(tmp_path):
    text = "(1 (0 a) " * 20_000 + "(0 z)" + ")" * 20_000
    [tree] = read(tmp_path, text)
    assert str(tree) == text
    assert tree.fold(lambda node, depths: 1 + max(depths, default=-1)) == 20_000
    assert {tree} == {pickle.loads(pickle.dumps(tree))}
    assert text in repr(tree)


@settings(derandomize=True, database=None, deadline=None, max_examples=500)
@given(st.lists(st.sampled_from(["(", "(2 ", ")", ")", "(2 a)", "b", " ", "\n"])).map("".join))
def test_any_text_is_refused_or_read_whole(text):
    with contextlib.suppress(InputError):
        tokens = text.replace("(", " ").replace(")", " ").split()
        assert str(Tree.parse(text)).replace("(", " ").replace(")", " ").split() == tokens
        assert text.count("(") == text.count(")")


@pytest.mark.parametrize("outer", ["( {} (ID a,1.2))", "((ID a)\r{})", "( (METADATA (AUTHOR x))\n{}\n(ID a))", "({})"])
def test_what_the_outer_bracket_notes_beside_a_tree_is_dropped(tmp_path, outer):
    tree = "(S (ID it) (VP (V works)))"
    assert list(map(str, read(tmp_path, outer.format(tree) * 2))) == [tree] * 2
