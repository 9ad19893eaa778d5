"""Loads model files. An untrusted file is first validated and run in a sandboxed process."""

import hashlib
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np

from arpwarden.errors import InputError
from arpwarden.files import read_bytes
from arpwarden.model.metadata import Card, parse_card
from arpwarden.model.session import Graph, get_batch_size
from arpwarden.packets import Column

MAX_BYTES = 256 << 20  # of a model file
# Base limits of the sandbox. Both grow with the file size.
SANDBOX_CPU_SECONDS = 10
SANDBOX_MEMORY_BYTES = 512 << 20

# By SHA-256 of the file. Loading needs several times a model's memory, so a reload reuses an unchanged one.
_graphs_in_use: WeakValueDictionary[str, Graph] = WeakValueDictionary()


class Model:
    """The model in the file `path`. Raises `InputError` if the file is unsafe, too costly or not a model.

    `is_trusted` skips the sandbox, which saves start-up time. Set it only for a file installed with the program.
    """

    def __init__(self, path: Path, is_trusted: bool = False) -> None:
        content = read_bytes(path, MAX_BYTES)
        digest = hashlib.sha256(content).hexdigest()
        if graph := _graphs_in_use.get(digest):
            self.graph, self.card = graph, parse_card(graph.metadata)
        else:
            try:
                if not is_trusted:
                    _validate_in_sandbox(content)
                self.graph, self.card = _load_model(content)
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
            _graphs_in_use[digest] = self.graph
        self.name = f"{path.stem}:{digest[:12]}"
        if self.card.protocol == "paper":
            self.name += " (paper protocol)"

    def score(self, features: Column) -> Column:
        """Return a score from 0 to 1 for each row. `features` is one timeline from its start, as `card.features`."""
        try:
            return self.graph.score(self.card.prepared(features))
        except InputError as error:
            raise InputError(f"model {self.name}: {error}") from None


def _validate_in_sandbox(content: bytes) -> None:
    from arpwarden.model.sandbox import run_sandboxed

    cpu_seconds = SANDBOX_CPU_SECONDS + (len(content) >> 20)
    memory_bytes = SANDBOX_MEMORY_BYTES + 16 * len(content)
    if not run_sandboxed(partial(_validate_model, content), cpu_seconds, memory_bytes):
        raise InputError(
            f"the model crashes, or needs over {cpu_seconds} s or {memory_bytes >> 20:,} MiB to load and score"
        )


def _validate_model(content: bytes) -> None:
    """Check the graph, load it and score one full batch. Runs in the sandbox."""
    from arpwarden.model.validation import validate_onnx_graph

    validate_onnx_graph(content)
    graph, card = _load_model(content)
    batch_size = get_batch_size(card.prepared(np.zeros((1, len(card.features)))))
    _check_inference(graph, card, batch_size)


def _load_model(content: bytes) -> tuple[Graph, Card]:
    try:
        graph = Graph(content)
    except Exception:  # onnxruntime's exceptions have no narrower base class
        raise InputError("not an ONNX model that onnxruntime can load") from None
    card = parse_card(graph.metadata)
    _check_inference(graph, card, row_count=1)
    return graph, card


def _check_inference(graph: Graph, card: Card, row_count: int) -> None:
    try:
        graph.score(card.prepared(np.zeros((row_count, len(card.features)))))
    except Exception:
        raise InputError(
            "the model does not fit the features that its metadata lists, or needs too much memory"
        ) from None
