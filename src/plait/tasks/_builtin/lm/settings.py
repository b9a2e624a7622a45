"""The settings of `lm`."""

from dataclasses import dataclass
from typing import ClassVar

from plait._errors import InputError
from plait._training.descent import DESCENT_KEYS
from plait._training.settings import PREDICTING, SCORING, TRAINING, Settings, TextOptions, option, setting
from plait.formats._arpa import HIGHEST_ORDER
from plait.tasks._builtin.lm.network import RECURRENT, NetworkSettings

_NETWORK = {"epochs": 10, "optimizer": "adamw", "lr": 0.008, "weight_decay": 0.1, "warmup": 0.01, "max_grad_norm": 10.0}
_NETWORK_KEYS = DESCENT_KEYS | NetworkSettings.names() - Settings.names()


@dataclass(frozen=True, kw_only=True)
class LineOptions(TextOptions):
    """Of every language model."""

    words: bool = option(False, "Write a table of each word's surprisal, in bits", PREDICTING)
    next: int | None = option(None, "Write the K likeliest words after each line", PREDICTING, least=1, metavar="K")
    good: str | None = option(None, "The column of minimal pairs' acceptable sentences", SCORING, metavar="COLUMN")
    bad: str | None = option(None, "That of the unacceptable ones", SCORING, metavar="COLUMN")
    by: str | None = option(None, "Also score the pairs for each value of this column", SCORING, metavar="COLUMN")

    def __post_init__(self) -> None:
        if self.words and self.next:
            raise InputError("ask for each word's surprisal or for the next words, but not for both at once")


@dataclass(frozen=True, kw_only=True)
class LanguageSettings(LineOptions, NetworkSettings):
    architectures: ClassVar = {
        "lstm": _NETWORK,
        "gru": _NETWORK | {"lr": 0.006},
        "rnn": _NETWORK | {"lr": 0.003},
        "ngram": {"epochs": 1, "carry": False},
    }
    unused: ClassVar = {
        "ngram": {"epochs", "patience", "carry", "mix", *_NETWORK_KEYS},
        **{arch: ["target_noise"] for arch in RECURRENT},
    }
    fewest_steps: ClassVar = 500

    tokens: str = setting("words", "words or characters", choices=["words", "characters"], commands=TRAINING)
    carry: bool = setting(True, "Whether a network's state goes on from line to line", commands=SCORING)
    order: int = setting(5, "The longest n-grams", least=1, below=HIGHEST_ORDER + 1)
    mix: bool = setting(False, "Whether the n-gram model is mixed in, with its share fitted on dev")
    min_count: int = setting(1, "A word that occurs less often is the unknown word", least=1)
    kenlm: bool = option(False, "Give an unknown word the probability of all of them, as KenLM does", PREDICTING)

    @property
    def by_characters(self) -> bool:
        return self.tokens == "characters"
