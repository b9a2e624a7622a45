"""The arc-standard transition system with SWAP (Nivre 2009), which can build any tree, and its oracle."""

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import IntEnum


class Action(IntEnum):
    SHIFT = 0  # The buffer's first word goes onto the stack.
    SWAP = 1  # The stack's second word goes back to the buffer.
    LEFT = 2  # The stack's top becomes the head of its second word.
    RIGHT = 3  # The stack's second word becomes the head of its top.
    ROOT = 4  # The one word that is left becomes the root's.


class Configuration:
    """A stack and a buffer of words, which count from 1. The top of each is its last item."""

    def __init__(self, words: int) -> None:
        self.stack: list[int] = []
        self.buffer = list(range(words, 0, -1))

    def is_final(self) -> bool:
        return not self.stack and not self.buffer

    def allowed(self) -> list[Action]:
        actions = [Action.SHIFT] if self.buffer else []
        if len(self.stack) > 1:
            actions += [Action.LEFT, Action.RIGHT]
            if self.stack[-2] < self.stack[-1]:  # No pair is swapped back, so parsing ends.
                actions.append(Action.SWAP)
        return actions or [Action.ROOT]

    def arc(self, action: Action) -> tuple[int, int] | None:
        """The dependent and the head that the action would join."""
        match action:
            case Action.LEFT:
                return self.stack[-2], self.stack[-1]
            case Action.RIGHT:
                return self.stack[-1], self.stack[-2]
            case Action.ROOT:
                return self.stack[-1], 0
        return None

    def apply(self, action: Action) -> None:
        if action == Action.SHIFT:
            self.stack.append(self.buffer.pop())
        elif action == Action.SWAP:
            self.buffer.append(self.stack.pop(-2))
        else:
            del self.stack[-2 if action == Action.LEFT else -1]


def oracle(heads: Sequence[int]) -> list[Action]:
    """The actions that build a tree with one root, where `heads[i]` is the head of word `i + 1`.

    It swaps as late as it can, which is far less often (Nivre, Kuhlmann and Hall 2009): not while the top of the stack
    and the next word belong to a piece of the tree that can be built with no swap.
    """
    head_of = [0, *heads]
    piece = list(range(len(head_of)))
    for _, arc in reversed(list(_derive(head_of, None))):
        if arc:
            piece[arc[0]] = piece[arc[1]]
    return [action for action, _ in _derive(head_of, (_projective_order(head_of), piece))]


def _derive(
    head_of: list[int], swapping: tuple[list[int], list[int]] | None
) -> Iterator[tuple[Action, tuple[int, int] | None]]:
    """Yields each action and its arc. `swapping` is each word's place and piece; with none, it stops when stuck."""
    state = Configuration(len(head_of) - 1)
    stack, buffer = state.stack, state.buffer
    missing = Counter(head_of)  # Each word's dependents that are not yet attached.

    def must_swap(place: list[int], piece: list[int]) -> bool:
        return place[stack[-1]] < place[stack[-2]] and not (buffer and piece[stack[-1]] == piece[buffer[-1]])

    while not state.is_final():
        if len(stack) < 2:
            action = Action.SHIFT if buffer else Action.ROOT
        elif head_of[stack[-2]] == stack[-1] and not missing[stack[-2]]:
            action = Action.LEFT
        elif head_of[stack[-1]] == stack[-2] and not missing[stack[-1]]:
            action = Action.RIGHT
        elif swapping and must_swap(*swapping):
            action = Action.SWAP
        elif buffer:
            action = Action.SHIFT
        else:
            return
        if arc := state.arc(action):
            missing[arc[1]] -= 1
        yield action, arc
        state.apply(action)


def _projective_order(head_of: list[int]) -> list[int]:
    """Each word's place when every head stands between its left and its right subtrees, so that no arcs cross."""
    families = [[word] for word in range(len(head_of))]
    for word, head in enumerate(head_of[1:], 1):
        families[head].append(word)
    place, placed = [0] * len(head_of), 0
    waiting = [(0, False)]
    while waiting:
        word, opened = waiting.pop()
        if opened:
            place[word], placed = placed, placed + 1
        else:
            waiting += [(member, member == word) for member in sorted(families[word], reverse=True)]
    return place
