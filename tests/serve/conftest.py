import shutil

import pytest
import transformers

from fixtures import decoders, encoders, transducers
from fixtures.serving import MODELS, serving

OWN = "parse-biaffine tag-crf trees-treelstm classify-linear table-mlp image-cnn lm-lstm vectors-cbow translate-gru"
OWN += " transcribe-lstm caption-gru handwriting-lstm"


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """A folder with a model of each kind, named for it."""
    folder = tmp_path_factory.mktemp("served")
    for name in OWN.split():
        shutil.copy(MODELS / f"{name}-1.plait", folder / f"{name.partition('-')[0]}.plait")
    decoders.save("llama", folder / "chat")
    encoders.save("bert", folder / "embedder")
    encoders.save("bert", folder / "answer", transformers.AutoModelForQuestionAnswering)
    (folder / "whisper").mkdir()
    transducers.whisper(folder / "whisper")
    return folder


@pytest.fixture(scope="session")
def address(served):
    with serving(*sorted(served.iterdir())) as (address, _):
        yield address
