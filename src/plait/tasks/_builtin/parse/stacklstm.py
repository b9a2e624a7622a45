"""The transition parser of Dyer et al. (2015), written for one sentence."""

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array
from plait.tasks._builtin.parse.losses import known_cross_entropy
from plait.tasks._builtin.parse.relations import Arcs, Parsed, Relations
from plait.tasks._builtin.parse.transitions import Action, Configuration, oracle

_ACTION_SIZE = 32
_SWAPS_PER_WORD = 5  # Far more than a language needs. It keeps the time of decoding linear.


class StackParser(nn.Module):
    """Chooses each action from LSTMs over the stack, the buffer and the actions so far, and from the nearest items."""

    def __init__(self, input_size: int, size: int, dropout: float, relations: Relations) -> None:
        self.relations = relations
        lstm_size = (size + 1) // 2
        self.item = nn.Linear(input_size, size)
        self.nothing = plait.Parameter(np.zeros(size))  # The item at the bottom of the stack and of the buffer.
        self.stack, self.buffer = nn.StackLSTM(size, lstm_size), nn.StackLSTM(size, lstm_size)
        self.history = nn.StackLSTM(_ACTION_SIZE, _ACTION_SIZE)
        self.actions = nn.Embedding(len(Action) * (1 + len(relations.names)), _ACTION_SIZE)
        self.composition = nn.Linear(2 * size + _ACTION_SIZE, size)
        self.hidden = nn.Linear(2 * lstm_size + _ACTION_SIZE + 3 * size, size)
        self.dropout = nn.Dropout(dropout / 2)
        self.action, self.relation = nn.Linear(size, len(Action)), nn.Linear(size, 2 * len(relations.names))

    def loss(self, states: Tensor, gold: Arcs, smoothing: float) -> Tensor:
        if -1 in gold.heads:  # The oracle needs the whole tree.
            return plait.zeros(())
        root = gold.heads.index(0) + 1
        actions = oracle([root if head == 0 and word != root else head for word, head in enumerate(gold.heads, 1)])
        state, summaries, labels = _State(self, states), [], []
        for action in actions:
            arc = state.words.arc(action)
            relation = gold.relations[arc[0] - 1] if arc else -1
            summaries.append(state.summary())
            labels.append(-1 if relation == -1 else self._first_label(action) + relation)
            state.apply(action, relation)
        action_logits, label_logits = self._score(plait.stack(summaries))
        action_loss = known_cross_entropy(action_logits, list(map(int, actions)), smoothing)
        return action_loss + known_cross_entropy(label_logits, labels, smoothing)

    def adopt(self, base: "StackParser") -> None:
        """The labels of each direction's arcs grow apart."""
        for own, old in zip(self.relation.parameters(), base.relation.parameters(), strict=True):
            rows, old_rows = (each.numpy().reshape(2, -1, *each.shape[1:]) for each in (own, old))
            rows[:, : old_rows.shape[1]] = old_rows
            own.assign(rows.reshape(own.shape))

    def parse(self, states: Tensor, with_confidence: bool = False) -> Parsed:
        """Greedy decoding. It asks for values, so parse many sentences under `plait.map`.

        An arc's confidence is the probability of the action that made it, and of its relation.
        """
        heads, relations, confidences = [0] * len(states), [0] * len(states), [1.0] * len(states)
        state, swaps_left = _State(self, states), _SWAPS_PER_WORD * len(states)
        while not state.words.is_final():
            allowed = [action for action in state.words.allowed() if swaps_left or action != Action.SWAP]
            action, relation = allowed[0], -1
            if allowed != [Action.SHIFT]:
                action_logits, label_logits = self._score(state.summary())
                action = max(allowed, key=action_logits.numpy().__getitem__)
            if arc := state.words.arc(action):
                logits = label_logits.numpy()[self._first_label(action) :][: len(self.relations.names)]
                relation = self.relations.best(logits, action == Action.ROOT)
                heads[arc[0] - 1], relations[arc[0] - 1] = arc[1], relation
                if with_confidence:
                    chance = _probability(action_logits.numpy()[allowed], allowed.index(action))
                    confidences[arc[0] - 1] = chance * _probability(logits, relation)
            swaps_left -= action == Action.SWAP
            state.apply(action, relation)
        return Parsed(heads, relations, confidences)

    def _first_label(self, action: Action) -> int:
        """A relation has one label for a dependent on the left, and another for the rest."""
        return 0 if action == Action.LEFT else len(self.relations.names)

    @plait.block
    def _score(self, summary: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.dropout(plait.relu(self.hidden(self.dropout(summary))))
        return self.action(hidden), self.relation(hidden)

    @plait.block
    def compose(self, head: Tensor, dependent: Tensor, action: Tensor) -> Tensor:
        """A subtree's vector. The head's is added, so that it is not worn away by many dependents."""
        return plait.tanh(head + self.composition(plait.concat([head, dependent, action])))


class _State:
    """A configuration, with the vectors of its words and subtrees on stack LSTMs."""

    def __init__(self, parser: StackParser, states: Tensor) -> None:
        self.parser, self.words = parser, Configuration(len(states))
        self.stack = parser.stack.empty().push(parser.nothing).push(parser.nothing)
        self.buffer = parser.buffer.empty().push(parser.nothing)
        self.history = parser.history.empty()
        items = plait.tanh(parser.item(states))
        for word in self.words.buffer:
            self.buffer = self.buffer.push(items[word - 1])

    def summary(self) -> Tensor:
        stack, buffer = self.stack, self.buffer
        return plait.concat([stack.output, buffer.output, self.history.output, stack.pop().top, stack.top, buffer.top])

    def apply(self, action: Action, relation: int) -> None:
        self.words.apply(action)
        if action == Action.ROOT:
            return
        taken = self.parser.actions((relation + 1) * len(Action) + action)
        self.history = self.history.push(taken)
        if action == Action.SHIFT:
            self.stack, self.buffer = self.stack.push(self.buffer.top), self.buffer.pop()
            return
        top, second, rest = self.stack.top, self.stack.pop().top, self.stack.pop().pop()
        if action == Action.SWAP:
            self.stack, self.buffer = rest.push(top), self.buffer.push(second)
        else:
            head, dependent = (top, second) if action == Action.LEFT else (second, top)
            self.stack = rest.push(self.parser.compose(head, dependent, taken))


def _probability(logits: Array, place: int) -> float:
    return float(np.exp(logits[place] - np.logaddexp.reduce(logits)))
