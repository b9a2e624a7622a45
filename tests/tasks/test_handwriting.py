import json
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from torch import distributions

import plait
from fixtures import sequences
from fixtures.samples import SAMPLES
from plait.formats import read_ink
from plait.tasks._builtin.handwriting.network import Hand, HandSettings
from running import run


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("letters") / "m"
    small = SAMPLES["handwriting"].small | {"hidden_size": 32, "batch_size": 8, "lr": 0.01}
    plait.train("handwriting", sequences.letters(400, 1), output=path, epochs=45, **small)
    return path


def read_back(ink):
    """A T starts with a level stroke; an L ends at the bottom, and a V at the top."""
    strokes, text = iter(map(np.array, ink.strokes)), ""
    for stroke in strokes:
        if np.ptp(stroke[:, 1]) < 4:
            text += "T" if next(strokes, None) is not None else "?"
        else:
            text += "L" if stroke[-1, 1] - stroke[0, 1] > 5 else "V"
    return text


@pytest.mark.parametrize("prompt", ["L", "T", "V", "VTL", "V L"])
def test_it_writes_the_prompt_in_order(path, prompt):
    samples = plait.load(path).generate(prompt, count=20, seed=0)
    assert sum(read_back(ink) == prompt.replace(" ", "") for ink in samples) >= 15
    assert {ink.text for ink in samples} == {prompt} and len(set(map(str, samples))) == 20


def test_a_seed_repeats_and_neat_samples_vary_less(path):
    model = plait.load(path)
    assert model.generate("TV", count=70, seed=3)[:2] == model.generate("TV", count=2, seed=3)
    wild, neat = ([ink.strokes[0][5] for ink in model.generate("V", count=50, seed=0, neatness=n)] for n in (0, 4))
    assert np.std(neat, axis=0).sum() < 0.5 * np.std(wild, axis=0).sum()


def test_the_likelihood_is_that_of_a_mixture_of_correlated_gaussians():
    random = np.random.default_rng(0)
    outputs, moves, pen = random.normal(size=(5, 8, 3)), random.normal(size=(5, 2)), np.array([0, 1, 2, 0, 1])
    weights, x, y, log_x, log_y, slope, lift, stop = torch.tensor(outputs).unbind(1)
    sx, sy = log_x.exp() + 0.05, log_y.exp() + 0.05
    root = torch.stack([sx, 0 * sx, slope * sx, sy], -1).reshape(5, 3, 2, 2)
    gaussians = distributions.MultivariateNormal(torch.stack([x, y], -1), scale_tril=root)
    actions = distributions.Categorical(logits=torch.stack([0 * lift, lift, stop], -1))
    each = gaussians.log_prob(torch.tensor(moves)[:, None]) + actions.log_prob(torch.tensor(pen)[:, None])
    hand = Hand(2, HandSettings(hidden_size=2, mixtures=3))
    found = hand.log_likelihood(plait.tensor(outputs.reshape(5, -1)), moves, np.eye(3)[pen]).item()
    assert found == pytest.approx((weights.log_softmax(1) + each).logsumexp(1).sum().item(), rel=1e-5)


def test_the_likelihood_needs_the_right_text_but_not_the_place_on_the_page(path):
    model, real = plait.load(path), sequences.letters(30, 2)
    moved = [(text, [np.repeat(stroke, 2, axis=0) + 1_000 for stroke in strokes]) for text, strokes in real]
    mislabelled = [("LTVL"["LTV".index(text) + 1], strokes) for text, strokes in real]
    assert model.evaluate(moved) == pytest.approx(model.evaluate(real), rel=1e-3)
    assert model.evaluate(mislabelled)["log_likelihood"] < model.evaluate(real)["log_likelihood"] - 0.3


def test_the_commands(path, tmp_path):
    generate = f"generate {path} --prompt LT --count 3 --seed 1 --neatness 2"
    assert run(tmp_path, f"{generate} -o a.svg") == run(tmp_path, f"{generate} -o a.jsonl") == (0, "", "")
    assert [title.text for title in ElementTree.parse(tmp_path / "a.svg").iterfind(".//{*}title")] == ["LT"] * 3
    assert list(read_ink(tmp_path / "a.jsonl")) == plait.load(path).generate("LT", count=3, seed=1, neatness=2)
    assert run(tmp_path, generate)[1] == (tmp_path / "a.jsonl").read_text()
    answers = list(map(json.loads, run(tmp_path, f"predict {path}", b"\n?\nL?\n")[1].splitlines()))
    assert [bool(answer["strokes"]) for answer in answers] == [False, False, True]
    for options, message in ("--prompt Lx", "never seen 'x'"), ("", "--prompt"), ("--prompt L -o a.png", ".svg"):
        status, _, said = run(tmp_path, f"generate {path} {options}")
        assert status == 2 and message in said
