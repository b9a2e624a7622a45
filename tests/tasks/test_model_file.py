import errno
import json
import os
import random
import resource
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save, save_file

import plait
from plait._training import storage

MODEL = Path(__file__).parents[1] / "fixtures" / "models" / "trees-treelstm-1.plait"


def test_it_is_plain_safetensors_with_json_metadata():
    with safe_open(MODEL, "numpy") as file:
        metadata = file.metadata()
    assert set(metadata) == {"format", "format_version", "checksum", "task", "options", "vocabularies", "history"}
    assert json.loads(metadata["options"])["arch"] == "treelstm"


def test_any_cut_or_flipped_bit_is_refused(tmp_path):
    whole, choose = MODEL.read_bytes(), random.Random(0)
    damaged = [whole[: choose.randrange(len(whole))] for _ in range(100)] + [whole[:-1], whole + b"\0"]
    for position in [*range(8), *choose.sample(range(len(whole)), 900)]:
        flipped = bytearray(whole)
        flipped[position] ^= 1 << choose.randrange(8)
        damaged.append(flipped)
    for content in damaged:
        (tmp_path / "damaged").write_bytes(content)
        with pytest.raises(plait.InputError, match=r"damaged: "):
            plait.load(tmp_path / "damaged")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a plait model"),
        (b"(3 (2 a) (4 gem))\n", "not a plait model"),
        (save({"weight": np.zeros(3)}), "a safetensors file, but not a plait model"),
    ],
)
def test_foreign_files_are_refused(tmp_path, content, message):
    (tmp_path / "foreign").write_bytes(content)
    with pytest.raises(plait.InputError, match=message):
        plait.load(tmp_path / "foreign")


def test_a_newer_format_says_to_upgrade(tmp_path):
    save_file(load_file(MODEL), tmp_path / "newer", {"format": "plait", "format_version": "99"})
    with pytest.raises(plait.InputError, match=r"format 99.*upgrade plait"):
        plait.load(tmp_path / "newer")


@pytest.mark.parametrize("change", [{"task": "telepathy"}, {"options": {"arch": "new"}}, {"options": {"new": 1}}])
def test_a_newer_task_or_setting_says_to_upgrade(tmp_path, change):
    arrays, facts = storage.read(MODEL)
    storage.write(tmp_path / "newer", arrays, facts | change)
    with pytest.raises(plait.InputError, match="upgrade plait"):
        plait.load(tmp_path / "newer")


def test_a_missing_extra_is_not_taken_for_a_newer_model(monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(plait.InputError, match=r"^a pretrained model needs tokenizers"):
        plait.load(MODEL.with_name("tag-encoder-1.plait"))


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(OSError, match=r"No space left.*model"):
        plait.load(MODEL).save(tmp_path / "model")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"model": "old"}


def test_a_write_that_is_cut_short_leaves_the_old_file(tmp_path):
    model, limits = plait.load(MODEL), resource.getrlimit(resource.RLIMIT_FSIZE)
    (tmp_path / "model").write_text("old")
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError, match=r"model.*File too large"):
            model.save(tmp_path / "model")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"model": "old"}


def test_a_model_may_be_read_by_whoever_may_read_other_files(tmp_path):
    (tmp_path / "other").touch()
    plait.load(MODEL).save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_mode == (tmp_path / "other").stat().st_mode


def test_saving_through_a_link_keeps_the_link(tmp_path):
    (tmp_path / "latest").symlink_to("model")
    plait.load(MODEL).save(tmp_path / "latest")
    assert (tmp_path / "latest").is_symlink()
    assert plait.load(tmp_path / "model").task == "trees"
