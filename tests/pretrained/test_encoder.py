"""Pretrained encoders agree with `transformers`, read any length, and say why they cannot be loaded."""

import itertools
import json
import shutil
import sys

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from huggingface_hub import try_to_load_from_cache

import plait
from fixtures import encoders
from fixtures.encoders import configure
from plait import pretrained
from plait.pretrained._config import Config
from plait.pretrained._encoders import ENCODERS

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["The cat sees a dog.", "Good café", ""]


@pytest.fixture(scope="module", params=encoders.FAMILIES)
def saved(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    return folder, encoders.save(request.param, folder)


@pytest.fixture
def folder(tmp_path):
    encoders.save("bert", tmp_path / "bert")
    return tmp_path / "bert"


def ids_of(folder, text):
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer.encode(text).ids


def states_of(model, ids):
    return model(torch.tensor([ids])).last_hidden_state[0]


def assert_agrees(encoder, model, ids):
    ours, theirs = [encoder(text) for text in TEXTS], [states_of(model, ids(text)) for text in TEXTS]
    weights = np.random.default_rng(0).normal(size=encoder.size).astype(np.float32) / encoder.size**0.5
    plait.add_n([plait.mean(plait.tanh(states @ weights)) for states in ours]).backward()
    sum(torch.tanh(states @ torch.tensor(weights)).mean() for states in theirs).backward()
    for own, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(own.numpy(), other.detach(), atol=1e-4)
    gradients = {name: p.grad.numpy() for name, p in model.named_parameters() if p.grad is not None}
    family = ENCODERS[model.config.model_type]
    expected = dict(family.renamed(gradients, Config(family.defaults | model.config.to_dict())))
    expected |= {name: np.concatenate(parts) for name, parts in expected.items() if isinstance(parts, list)}
    if model.config.model_type in ("distilbert", "mpnet"):  # It has no such weight, and here that starts as zeros.
        expected["embeddings.segment"] = expected["embeddings.positions.weight"].sum(axis=0)
    for name, parameter in encoder.named_parameters():
        np.testing.assert_allclose(parameter.grad, expected[name], atol=1e-4, err_msg=name)
    assert all(np.abs(expected[name]).max() > 1e-3 for name, _ in encoder.named_parameters() if name.endswith("weight"))


def test_outputs_and_gradients_are_those_of_transformers(saved):
    folder, model = saved
    assert_agrees(pretrained.load(folder), model, lambda text: ids_of(folder, text))


def test_so_are_those_of_minilm():
    if not isinstance(try_to_load_from_cache(MINILM, "model.safetensors"), str):
        pytest.skip(f"{MINILM} is not in the hub's cache; plait.pretrained.load puts it there")
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM, local_files_only=True)
    model = transformers.AutoModel.from_pretrained(MINILM, local_files_only=True)
    assert_agrees(pretrained.load(MINILM), model, tokenizer.encode)


def test_a_long_text_is_read_in_windows_that_leave_nothing_out(saved):
    folder, model = saved
    encoder, text = pretrained.load(folder), "The cat sees a dog. A good café. " * 6
    (start, *ids, end), states, room = ids_of(folder, text), encoder(text).numpy(), encoders.WINDOW - 2
    assert len(states) == len(encoder.subwords(text)) == len(ids) + 2 > 2 * encoder.window
    windows = [
        states_of(model, [start, *ids[at : at + room], end]).detach().numpy() for at in range(len(ids) - room + 1)
    ]
    np.testing.assert_allclose(states[[0, -1]], [windows[0][0], windows[-1][-1]], atol=1e-4)
    for place, row in enumerate(states[1:-1]):
        margin = min(place, len(ids) - 1 - place, room // 4)  # The context that it must have had on each side.
        starts = [at for at in range(len(windows)) if at + margin <= place < at + room - margin]
        assert any(np.allclose(row, windows[at][1 + place - at], atol=1e-4) for at in starts)


def test_a_word_is_the_mean_of_its_subwords(saved):
    folder, _ = saved
    encoder, words = pretrained.load(folder), ["Thecats", "see", "zq", "dogs", "."] * 30
    texts = ["".join(f" {word}" for word in words[:n]) for n in range(len(words) + 1)]  # The first has a space too.
    states, ends = encoder(words).numpy(), [len(ids_of(folder, text)) - 1 for text in texts]
    np.testing.assert_array_equal(states, encoder(texts[-1]).numpy())
    means = [states[start:end].mean(axis=0) for start, end in itertools.pairwise(ends)]
    np.testing.assert_allclose(encoder.words(words).numpy(), means, atol=1e-5)
    np.testing.assert_allclose(encoder.pooled(words).numpy(), states.mean(axis=0), atol=1e-5)
    odd = encoder.words(["\u200b", "", "New York", "\ud800", "\u00a0"]).numpy()
    assert odd.shape == (5, encoder.size) and np.isfinite(odd).all() and encoder.words([]).shape == (0, encoder.size)


@pytest.mark.parametrize(
    "options",
    [
        {"kind": transformers.AutoModelForMaskedLM},
        {"dtype": torch.bfloat16},
        {"dtype": torch.half},
        {"max_shard_size": "5KB"},
    ],
    ids=["head", "bfloat16", "float16", "shards"],
)
@pytest.mark.parametrize("family", ["distilbert", "roberta"])
def test_other_ways_to_save(family, options, tmp_path):
    expected = states_of(encoders.save(family, tmp_path, **options).base_model, ids_of(tmp_path, TEXTS[0]))
    np.testing.assert_allclose(pretrained.load(tmp_path)(TEXTS[0]).numpy(), expected.detach(), atol=1e-4)


def test_frozen_weights_give_the_same_states(saved):
    folder, _ = saved
    expected = pretrained.load(folder)(TEXTS[0]).numpy()
    np.testing.assert_array_equal(pretrained.load(folder, frozen=True)(TEXTS[0]).numpy(), expected)


def test_a_list_of_texts_is_not_taken_for_one_text(folder):
    with pytest.raises(plait.InputError, match="call pooled for each"):
        pretrained.load(folder).pooled(TEXTS[:2])


def without_marks(folder):
    description = json.loads((folder / "tokenizer.json").read_text())
    (folder / "tokenizer.json").write_text(json.dumps(description | {"post_processor": None}))


def with_added_token(folder):
    size = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).get_vocab_size()
    (folder / "added_tokens.json").write_text(json.dumps({"sees a": size}))


@pytest.mark.parametrize(
    ("family", "settings", "change"),
    [
        ("bert", {"do_lower_case": False}, None),
        ("bert", {"strip_accents": False}, None),
        ("bert", {}, without_marks),
        ("bert", {}, with_added_token),
        ("roberta", {"add_prefix_space": True}, None),
        ("roberta", {}, without_marks),
    ],
)
def test_the_tokenizer_is_the_one_that_transformers_makes_of_the_files(family, settings, change, tmp_path):
    encoders.save(family, tmp_path, config={"vocab_size": 400})
    before = [pretrained.load(tmp_path).subwords(text) for text in TEXTS]
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    if change:
        change(tmp_path)
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    expected = [theirs.convert_ids_to_tokens(theirs.encode(text, truncation=False)) for text in TEXTS]
    assert [pretrained.load(tmp_path).subwords(text) for text in TEXTS] == expected
    assert expected != before or change is without_marks


def test_a_tokenizer_that_needs_code_of_its_own_is_refused(folder):
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "BertJapaneseTokenizer"}')
    with pytest.raises(plait.InputError, match="its tokenizer is BertJapaneseTokenizer"):
        pretrained.load(folder)


def test_a_list_of_word_pieces_stands_for_the_tokenizer(folder):
    expected = pretrained.load(folder)(TEXTS[1]).numpy()
    tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).model.save(str(folder))
    (folder / "tokenizer.json").unlink()
    np.testing.assert_array_equal(pretrained.load(folder)(TEXTS[1]).numpy(), expected)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (shutil.rmtree, "no such folder"),
        (lambda folder: configure(folder, model_type="mamba"), "its architecture is mamba"),
        (lambda folder: configure(folder, auto_map={"AutoModel": "own.Model"}), "code of its own"),
        (lambda folder: configure(folder, position_embedding_type="relative_key"), "position_embedding_type"),
        (lambda folder: configure(folder, hidden_act="mish"), "hidden_act to .mish"),
        (lambda folder: configure(folder, num_hidden_layers=3), "lack 'encoder.layer.2"),
        (lambda folder: configure(folder, intermediate_size=3), "do not agree"),
        (lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"), "pickled"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"version https://git-lfs"), "damaged"),
        (lambda folder: (folder / "tokenizer.json").write_text("{"), "damaged"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "no tokenizer.json"),
        (lambda folder: (folder / "config.json").write_text("[1"), "its config.json is damaged"),
        (lambda folder: (folder / "config.json").unlink(), "no config.json"),
    ],
)
def test_what_cannot_be_loaded_gets_one_line(folder, spoil, message):
    spoil(folder)
    with pytest.raises(plait.InputError, match=message) as caught:
        pretrained.load(str(folder))
    assert "\n" not in str(caught.value) and str(caught.value).startswith(str(folder))


def test_a_missing_extra_is_named(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(plait.InputError, match="extra hub"):
        pretrained.load(folder)
