import itertools

import numpy as np
import pytest

import plait
from op_table import log_softmax


def brute_force(logits, labels, blank):
    log_probabilities, total = log_softmax(logits), 0
    for path in itertools.product(range(logits.shape[1]), repeat=len(logits)):
        if [label for label, _ in itertools.groupby(path) if label != blank] == labels:
            total += np.exp(log_probabilities[range(len(path)), list(path)].sum())
    return -np.log(total)


@pytest.mark.parametrize("blank", [0, 2])
def test_ctc_sums_over_all_the_paths(blank):
    random = np.random.default_rng(0)
    a, b = (label for label in range(3) if label != blank)
    examples = [(5, [a, b]), (4, [a, a]), (3, []), (1, [b]), (6, [b, a, a, b]), (0, [])]
    logits = [plait.tensor(random.standard_normal((frames, 3)), requires_grad=True) for frames, _ in examples]

    def losses():
        return plait.stack([plait.ctc_loss(x, y, blank=blank) for x, (_, y) in zip(logits, examples, strict=True)])

    expected = [brute_force(x.numpy().astype(float), y, blank) for x, (_, y) in zip(logits, examples, strict=True)]
    assert losses().numpy().tolist() == pytest.approx(expected, abs=1e-5)
    plait.check_gradients(losses, logits[:2])


def test_too_few_frames_give_an_infinite_loss_and_no_nan():
    logits = plait.tensor(np.ones((2, 3)), requires_grad=True)
    loss = plait.ctc_loss(logits, [1, 1])
    loss.backward()
    assert loss.item() == np.inf
    assert not logits.grad.any()
