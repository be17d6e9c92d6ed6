"""From words to one of a policy's behaviours, or to a refusal.

A known wording is looked up. Any other text is embedded by all-MiniLM-L6-v2 and classified by
kernel ridge regression on the known wordings. Shared words count too, because the encoder alone
hardly tells left from right.
"""

import re
import threading
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from segue.bundle.graph import Graph
from segue.core.assets import Asset
from segue.core.errors import ConfigError, needs_extra
from segue.g1.refusals import UNSUPPORTED
from segue.g1.vocabulary import Known

_UPSTREAM = (
    "https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/"
    "751bff37182d3f1213fa05d7196b954e230abad9"
)
MODEL = Asset(
    "minilm/model_quantized.onnx",
    {
        f"{_UPSTREAM}/onnx/model_quantized.onnx": (
            "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1"
        )
    },
)
TOKENIZER = Asset(
    "minilm/tokenizer.json",
    {
        f"{_UPSTREAM}/tokenizer.json": (
            "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0"
        )
    },
)

WORD_WEIGHT, RIDGE = 0.09, 0.1
LEAST_SIMILARITY, LEAST_SCORE = 0.5, 0.33
LEAST_LEAD = 0.2
"""Over the second-best score. A text that could mean either of two things moves no robot."""
NEGATIONS = frozenset(
    """not no never nothing without dont cannot cant wont mustnt shouldnt avoid refrain quit cease
    end finish finished done enough cancel kill pause less slower""".split()  # noqa: SIM905
)
"""A text with one of these is no request for the motion that it names."""
STOPS = frozenset(("stop", "halt", "freeze", "abort"))
"""A text with one of these means "stand", with no need of the encoder."""
UNDOING = (
    "get up from the squat",
    "come out of the crouch",
    "rise from your knees",
    "lower your hands",
    "lower your arms",
    "put your arms down",
    "put your hand down",
    "get back up",
    "come back up",
    *(
        wording.format(f"{side} {limb}")
        for wording in ("lower your {}", "put your {} down", "{} down")
        for side in ("left", "right")
        for limb in ("hand", "arm")
    ),
)
"""Ways to end a posture, which an encoder puts beside the posture itself."""


def words(text: str) -> tuple[str, ...]:
    """Without case, punctuation or apostrophes."""
    plain = re.sub("['’]", "", unicodedata.normalize("NFKC", text).casefold())
    return tuple(re.findall(r"\w+", plain))


class Encoder:
    """The pretrained sentence encoder, on one thread of ONNX Runtime."""

    def __init__(self) -> None:
        with needs_extra("g1"):
            from tokenizers import Tokenizer
        tokenizer = Tokenizer.from_file(str(TOKENIZER.path()))
        tokenizer.padding = None
        self._tokenizer = tokenizer.compile()
        self._graph = Graph(MODEL.name, MODEL.path().read_bytes(), {}, threads=1)

    def __call__(self, text: str) -> np.ndarray:
        """A unit vector: the mean over the tokens."""
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = self._graph(inputs)["last_hidden_state"][0].mean(0)
        return mean / np.linalg.norm(mean)


class Classifier:
    """Scores a text for each behaviour, and last for being none of them.

    The kernel of two texts is cosine·|cosine| + `WORD_WEIGHT` for each word that they share.
    """

    def __init__(self, examples: dict[tuple[str, ...], int], behaviours: int) -> None:
        self._encoder = Encoder()
        self._words = [set(example) for example in examples]
        self._labels = np.array([*examples.values()])
        self._meanings = np.array([self._encoder(" ".join(example)) for example in examples])
        cosines = self._meanings @ self._meanings.T
        gram = np.array([*map(self._kernel, examples, cosines)]) + RIDGE * np.eye(len(examples))
        self._weights = np.linalg.solve(gram, np.eye(behaviours + 1)[self._labels])

    def __call__(self, text: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Each class's score, and the cosine to its nearest example."""
        cosines = self._meanings @ self._encoder(" ".join(text))
        nearest = np.full(self._weights.shape[1], -1.0)
        np.maximum.at(nearest, self._labels, cosines)
        return self._kernel(text, cosines) @ self._weights, nearest

    def _kernel(self, text: tuple[str, ...], cosines: np.ndarray) -> np.ndarray:
        shared = np.array([len(each.intersection(text)) for each in self._words])
        return cosines * np.abs(cosines) + WORD_WEIGHT * shared


class Interpreter:
    """Matches texts to behaviours. Threads may share it."""

    def __init__(self, behaviours: Sequence[Known]) -> None:
        self._names = [each.name for each in behaviours]
        self._known = {
            words(text): n for n, each in enumerate(behaviours) for text in each.wordings
        }
        self._stand = self._names.index("stand")
        self._known |= {words(text): self._stand for text in UNDOING}
        self._known |= {words(name): n for n, name in enumerate(self._names)}
        self._classifier: Classifier | None = None
        self._loading = threading.Lock()
        self._classify = lru_cache(maxsize=1024)(self._classified)

    def knows(self, text: str) -> bool:
        return self._looked_up(words(text)) is not None

    def match(self, text: str) -> int:
        """The number of the behaviour that `text` asks for."""
        label = self._looked_up(key := words(text))
        return self._classify(key) if label is None else label

    def _looked_up(self, text: tuple[str, ...]) -> int | None:
        return self._known.get(text, self._stand if STOPS.intersection(text) else None)

    def load(self) -> Classifier:
        with self._loading:
            if self._classifier is None:
                count = len(self._names)
                examples = {words(text): count for text in UNSUPPORTED} | self._known
                self._classifier = Classifier(examples, count)
            return self._classifier

    def _classified(self, text: tuple[str, ...]) -> int:
        scores, nearest = self.load()(text)
        runner_up, best = scores.argsort()[-2:].tolist()
        sure = scores[best] >= max(LEAST_SCORE, scores[runner_up] + LEAST_LEAD)
        if sure and best < len(self._names):
            # An encoder puts "do not run" beside "run", so a negation may only ever mean standing.
            negated = NEGATIONS.intersection(text) and self._names[best] != "stand"
            if nearest[best] >= LEAST_SIMILARITY and not negated:
                return best
        first, second, third = (self._names[n] for n in np.argsort(-nearest[:-1])[:3])
        raise ConfigError(
            f"{' '.join(text)!r} is not clearly one of the behaviours that this policy knows. The "
            f"nearest are {first!r}, {second!r} and {third!r}."
        )


@lru_cache(maxsize=4)
def interpreter_for(behaviours: tuple[Known, ...]) -> Interpreter:
    """One per vocabulary, so that a process loads the encoder once."""
    return Interpreter(behaviours)
