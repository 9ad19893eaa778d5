"""Model files. onnxruntime gives atheris no coverage, so most mutations change one protobuf field."""

import random

import msgspec
import numpy as np
import onnx
from google.protobuf.message import DecodeError

from arpwarden.model import Model
from tests.support import onnx_graphs as graphs

EDGE_CASE_INTEGERS = (-(1 << 31), -2, -1, 0, 1, 2, 3, 7, 255, 1 << 16, (1 << 31) - 1)
EDGE_CASE_VALUES = (
    *EDGE_CASE_INTEGERS,
    1e308,
    0.5,
    "",
    "a",
    None,
    [],
    [0],
    [0, 0],
    [[]],
    {},
    [["a", "rate_mean"]],
    [["b", ""]],
)


def build_seeds(directory):
    return [graphs.build_forest().SerializeToString(), graphs.build_network().SerializeToString()]


def mutate_input(data, max_size, seed):
    random_source = random.Random(seed)
    try:
        model = onnx.load_from_string(data)
        if random_source.random() < 0.2:
            metadata = msgspec.json.decode(model.metadata_props[0].value)
            section = random_source.choice([metadata, metadata["preprocessing"]])
            section[random_source.choice(list(section))] = random_source.choice(EDGE_CASE_VALUES)
            model.metadata_props[0].value = msgspec.json.encode(metadata)
        else:
            mutate_field(*random_source.choice(list(iter_fields(model.graph))), random_source)
    except (DecodeError, LookupError, TypeError, ValueError):  # includes string fields
        return None
    return model.SerializeToString()[:max_size]


def iter_fields(message):
    for field, value in message.ListFields():
        if field.message_type:
            for child in value if field.is_repeated else [value]:
                yield from iter_fields(child)
        elif field.type != field.TYPE_STRING:
            yield message, field


def mutate_field(message, field, random_source):
    value = getattr(message, field.name)
    if field.is_repeated:
        start = random_source.randrange(len(value))
        value[start : start + 1] = random_source.choices(EDGE_CASE_INTEGERS, k=random_source.choice([0, 1, 1, 1, 2]))
    else:
        setattr(message, field.name, random_source.choice(EDGE_CASE_INTEGERS))


def run_input(data, directory):
    path = directory / "model.onnx"
    path.write_bytes(data)
    model = Model(path)
    feature_count = len(model.card.features)
    scores = model.score(np.resize([0, 1, -1, np.nan, np.inf, 1e30, -1], (9, feature_count)))
    assert scores.shape == (9,)
    assert (scores >= 0).all()
    assert (scores <= 1).all()
