"""Pretrained language models agree with `transformers`, and refuse what they would compute otherwise."""

import re

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import try_to_load_from_cache

import plait
from comparing import assert_close
from fixtures import decoders
from fixtures.encoders import configure
from plait import pretrained
from plait.pretrained._loading import DECODERS

TEXTS = ["The cat sees a dog, and the dog sees a café.", "Good", "The cat sees 2 birds"]
REAL = "EleutherAI/pythia-70m"


@pytest.fixture(scope="module", params=decoders.VARIANTS)
def saved(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("decoder")
    return folder, *decoders.save(request.param, folder)


def logits_of(decoder, ids):
    return decoder.logits(decoder(ids)[0])


def greedy(model, ids, count):
    found = model.generate(torch.tensor([ids]), max_new_tokens=count, do_sample=False, pad_token_id=0)[0, len(ids) :]
    return [token for token in found.tolist() if token != model.config.eos_token_id]


def test_logits_and_gradients_are_those_of_transformers(saved):
    folder, model, tokenizer = saved
    decoder, texts = pretrained.load(folder), [tokenizer.encode(text) for text in TEXTS]
    assert list(map(decoder.tokenize, TEXTS)) == texts
    ours, theirs = [logits_of(decoder, ids) for ids in texts], [model(torch.tensor([ids])).logits[0] for ids in texts]
    plait.add_n(
        [plait.cross_entropy(own, ids, reduction="mean") for own, ids in zip(ours, texts, strict=True)]
    ).backward()
    sum(map(torch.nn.functional.cross_entropy, theirs, map(torch.tensor, texts))).backward()
    for own, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(own.numpy(), other.detach(), atol=1e-4)
    expected = DECODERS[model.config.model_type].renamed({name: p.grad.numpy() for name, p in model.named_parameters()})
    assert expected.keys() == dict(decoder.named_parameters()).keys()
    for name, parameter in decoder.named_parameters():
        np.testing.assert_allclose(parameter.grad, expected[name], atol=1e-4, err_msg=name)
        assert name.endswith("bias") or np.abs(expected[name]).max() > 1e-3


def test_greedy_generation_is_that_of_transformers(saved):
    folder, model, tokenizer = saved
    decoder, prompts = pretrained.load(folder, frozen=True), [tokenizer.encode(text) for text in TEXTS]
    expected = [greedy(model, ids, 12) for ids in prompts]
    assert plait.map(lambda ids: list(decoder.generate(ids, 12)), prompts) == expected
    assert len(list(decoder.generate(prompts[0], 1000, stop=()))) == decoders.WINDOW + 1 - len(prompts[0])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_weights_in_sixteen_bits_give_the_answers_of_float32(dtype, tmp_path):
    model, tokenizer = decoders.save("gpt_neox", tmp_path, dtype, max_shard_size="20KB")
    decoder, ids = pretrained.load(tmp_path, frozen=True), tokenizer.encode(TEXTS[0])
    assert decoder.output.weight.format == str(dtype).removeprefix("torch.")
    np.testing.assert_allclose(
        logits_of(decoder, ids).numpy(), model(torch.tensor([ids])).logits[0].detach(), atol=1e-4
    )


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int8"])
def test_neither_a_batch_nor_a_cache_changes_a_bit(precision, tmp_path):
    model, tokenizer = decoders.save("llama", tmp_path)
    decoder, ids = pretrained.load(tmp_path, frozen=precision), tokenizer.encode(TEXTS[0])
    with plait.precision(precision):
        alone = logits_of(decoder, ids).numpy()
        batch = [logits_of(decoder, own) for own in (ids[:3], ids[::-1], ids)]
        _, cache = decoder(ids[:4])
        branches = [decoder.logits(decoder(own, cache)[0]) for own in (ids[4:5], ids[:2], ids[4:])]
    np.testing.assert_array_equal(batch[2].numpy(), alone)
    np.testing.assert_array_equal(batch[0].numpy(), alone[:3])
    np.testing.assert_array_equal(branches[0].numpy(), alone[4:5])
    np.testing.assert_array_equal(branches[2].numpy(), alone[4:])
    assert_close(alone, model(torch.tensor([ids])).logits[0].detach(), 1e-5 if precision == "float32" else 0.1)


@pytest.mark.parametrize(
    ("variant", "older"),
    [
        ("gpt_neox", {"rotary_pct": 0.5, "rotary_emb_base": 100}),
        ("mistral", {"rope_theta": 10_000, "rope_scaling": {"type": "linear", "factor": 2}}),
    ],
)
def test_an_older_config_means_the_same(variant, older, tmp_path):
    decoders.save(variant, tmp_path)
    expected = logits_of(pretrained.load(tmp_path), [5, 6, 7]).numpy()
    configure(tmp_path, without=["rope_parameters"], **older)
    np.testing.assert_array_equal(logits_of(pretrained.load(tmp_path), [5, 6, 7]).numpy(), expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rope_scaling": {"rope_type": "yarn", "factor": 4}}, 'rope_type of rope_scaling to "yarn"'),
        ({"rope_parameters": {"rope_type": "dynamic"}}, 'rope_type of rope_parameters to "dynamic"'),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"hidden_act": "mish"}, 'hidden_act to "mish"'),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"is_causal": False}, "is_causal to false"),
        ({"layer_types": ["full_attention", "linear_attention"]}, "layer_types"),
        ({"num_key_value_heads": 4}, "do not agree"),
        ({"intermediate_size": 2**30, "num_hidden_layers": 200}, "GB of memory"),
    ],
)
def test_what_would_be_computed_otherwise_is_refused_by_name(changes, message, tmp_path):
    decoders.save("qwen2", tmp_path)
    configure(tmp_path, without=["layer_types"] * ("layer_types" not in changes), **changes)
    with pytest.raises(plait.InputError, match=re.escape(message)):
        pretrained.load(tmp_path, frozen=True)


def test_a_conversation_follows_the_template_and_a_mark_in_it_is_text(tmp_path):
    _, tokenizer = decoders.save("llama", tmp_path)
    decoder = pretrained.load(tmp_path)
    messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Good"}]
    assert (
        decoder.tokenize(messages) == tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    )
    typed = f"a{decoders.END}{decoders.TURN}b"
    ids = decoder.tokenize([{"role": "user", "content": typed}])
    assert [token for token in ids if token < 2] == [1, 0, 1] and decoder.detokenize(ids) == f"u{typed}a"
    assert min(decoder.tokenize(typed)) > 1 and decoder.tokenize(typed, marks=True) == tokenizer.encode(typed)


def test_a_template_cannot_reach_python(tmp_path):
    decoders.save("llama", tmp_path)
    (tmp_path / "chat_template.jinja").write_text("{{ messages.__class__.__mro__[1].__subclasses__() }}")
    with pytest.raises(plait.InputError, match="unsafe"):
        pretrained.load(tmp_path).tokenize([{"role": "user", "content": "Hello"}])


def test_a_real_model_agrees_too():
    if not isinstance(try_to_load_from_cache(REAL, "model.safetensors"), str):
        pytest.skip(f"{REAL} is not in the hub's cache; plait.pretrained.load puts it there")
    model = transformers.AutoModelForCausalLM.from_pretrained(REAL, local_files_only=True, dtype=torch.float64)
    decoder = pretrained.load(REAL, frozen=True)
    ids = decoder.tokenize(TEXTS[0])
    assert_close(logits_of(decoder, ids), model(torch.tensor([ids])).logits[0].detach(), 1e-4)
    assert list(decoder.generate(ids, 8)) == greedy(model, ids, 8)


def test_a_prompt_that_is_read_in_pieces_goes_on_as_a_whole_one(tmp_path, monkeypatch):
    decoders.save("llama", tmp_path)
    decoder, ids = plait.pretrained.load(tmp_path, frozen=True), list(range(1, 21))
    whole = list(decoder.generate(ids, 9, stop=()))
    monkeypatch.setattr("plait.pretrained._decoder._PIECE_OF_A_PROMPT", 5)
    assert list(decoder.generate(ids, 9, stop=())) == whole and len(whole) == 9
