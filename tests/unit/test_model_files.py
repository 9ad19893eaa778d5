"""A model file can neither read another file nor run code, and an invalid or too costly one is rejected."""

import os
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

from arpwarden import InputError
from arpwarden.model import Model, loader
from arpwarden_plugins.detectors.forest import SHIPPED_MODEL
from tests.support import onnx_graphs as graphs

BRANCH = "branch () => (float[2] out) { out = Constant <value = float[2] {0, 0}> () }"


@pytest.fixture
def load_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # onnxruntime resolves external data against the working directory
    (tmp_path / "private").write_bytes(np.float32([0.125, 0.625]).tobytes())

    def load_model(model):
        (tmp_path / "m.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        return Model(tmp_path / "m.onnx")

    return load_model


def make_external(tensor):
    tensor.ClearField("float_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="private")


def build_external_data_model(location):
    """Return a model that adds the content of the file `private` to its input, through a tensor at `location`."""
    add = "probabilities = Add(features, secret)"
    constant = "secret = Constant <value = float[2] {0, 0}> ()"
    if location in ("initializer", "sparse initializer"):
        model = graphs.build_model(add, "float[2] secret = {0, 0}")
        tensor = model.graph.initializer[0]
    elif location == "subgraph":
        body = f"secret = If <then_branch = {BRANCH}, else_branch = {BRANCH}> (yes) {add}"
        model = graphs.build_model(body, "bool yes = {1}")
        tensor = model.graph.node[0].attribute[0].g.node[0].attribute[0].t
    elif location == "function":
        function = f'<domain: "custom", opset_import: ["" : 21]> Abs (x) => (secret) {{ {constant} }}'
        model = graphs.build_model(f"secret = custom.Abs(features) {add}", functions=function)
        tensor = model.functions[0].node[0].attribute[0].t
    else:
        model = graphs.build_model(f"{constant} {add}")
        tensor = model.graph.node[0].attribute[0].t
    make_external(tensor)
    sparse = helper.make_sparse_tensor(tensor, onnx.numpy_helper.from_array(np.arange(2)), [2])
    if location == "sparse initializer":
        model.graph.sparse_initializer.append(sparse)
        model.graph.ClearField("initializer")
    if location == "sparse attribute":
        model.graph.node[0].attribute[0].CopyFrom(helper.make_attribute("sparse_value", sparse))
    return model


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("initializer", "another file"),
        ("attribute", "another file"),
        ("subgraph", "a subgraph"),
        ("function", "functions"),
        ("sparse initializer", "sparse"),
        ("sparse attribute", "sparse"),
    ],
)
def test_external_data_is_rejected_in_every_location(load_model, location, cause):
    with pytest.raises(InputError, match=f"m.onnx: a model may not .*{cause}"):
        load_model(build_external_data_model(location))


def test_external_data_in_duplicate_graph_field_is_rejected(load_model):
    tail = onnx.ModelProto(
        graph=onnx.GraphProto(initializer=build_external_data_model("initializer").graph.initializer)
    )
    with pytest.raises(InputError, match="another file"):
        load_model(
            graphs.build_model("probabilities = Add(features, secret)").SerializeToString() + tail.SerializeToString()
        )


def test_ort_format_is_rejected(load_model, tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = "m.ort"
    options.log_severity_level = 4
    onnxruntime.InferenceSession(graphs.build_model("probabilities = Relu(features)").SerializeToString(), options)
    with pytest.raises(InputError, match="not an ONNX model"):
        load_model((tmp_path / "m.ort").read_bytes())


def build_doubling_model(step_count):
    steps = " ".join(f"x{n + 1} = Concat <axis = 1> (x{n}, x{n})" for n in range(step_count))
    return graphs.build_model(
        f"x0 = Abs(features) {steps} probabilities = ReduceSum(x{step_count}, one)", "int64[1] one = {1}"
    )


ENDLESS_LOOP = """probabilities = Loop <body = again (int64 i, bool go, float[N, 2] x) => (bool on, float[N, 2] y)
    { on = Identity(go) y = Identity(x) }> ("", yes, features)"""
REJECTED_MODELS = {
    "custom operator": (graphs.build_model("probabilities = custom.PyOp(features)"), "not 'PyOp'"),
    "known name in another domain": (graphs.build_model("probabilities = custom.Relu(features)"), "not 'custom'"),
    "compiled code": (graphs.build_model("probabilities = com.microsoft.EPContext(features)"), "not 'EPContext'"),
    "endless loop": (graphs.build_model(ENDLESS_LOOP, "bool yes = {1}"), "a subgraph"),
    "size from input": (graphs.build_model("probabilities = Cast <to = 7> (features)"), "not 'Cast'"),
    "huge for one row": (build_doubling_model(40), "memory|MiB"),
    "huge for a full batch": (build_doubling_model(14), "memory|MiB"),
    "negative column": (graphs.build_forest(columns="0, -99999999"), "outside its input"),
    "column out of range": (graphs.build_forest(columns="0, 2"), "does not fit"),
    "node out of range": (graphs.build_forest(next_node=1 << 30), "crashes|not an ONNX model"),
    "infinite score": (graphs.build_model("probabilities = Log(features)"), "does not fit"),
    "one score for all rows": (graphs.build_model("probabilities = ReduceSum(features)"), "does not fit"),
    "zero spread": (graphs.build_forest(preprocessing={"medians": [0, 0], "spreads": [1, 0]}), "metadata"),
}


@pytest.mark.parametrize("name", REJECTED_MODELS)
def test_unsafe_model_is_rejected(load_model, name):
    model, cause = REJECTED_MODELS[name]
    with pytest.raises(InputError, match=f"m.onnx: .*({cause})"):
        load_model(model)


def test_model_over_cpu_limit_is_rejected(load_model, monkeypatch):
    monkeypatch.setattr(loader, "SANDBOX_CPU_SECONDS", 0.2)
    steps = " ".join(f"x{n + 1} = MatMul(x{n}, x{n})" for n in range(500))
    body = f"cell = ReduceSum(features) x0 = Expand(cell, size) {steps} probabilities = ReduceSum(x500)"
    with pytest.raises(InputError, match=r"needs over 0\.2 s"):
        load_model(graphs.build_model(body, "int64[2] size = {2000, 2000}"))


def test_cyclic_tree_is_rejected(load_model, monkeypatch):
    monkeypatch.setattr(loader, "SANDBOX_CPU_SECONDS", 0.5)
    model = graphs.build_forest()
    attributes = {attribute.name: attribute for attribute in model.graph.node[0].attribute}
    attributes["nodes_falseleafs"].ints[1] = attributes["nodes_falsenodeids"].ints[1] = 0
    with pytest.raises(InputError, match=r"crashes|not an ONNX model"):
        load_model(model)


def test_valid_models_load_and_score(load_model):
    assert load_model(graphs.build_forest()).score(np.array([[0, 0], [1, 0], [1, 1]])).tolist() == [0, 0.25, 1]
    assert load_model(graphs.build_network()).score(np.zeros((300, 2))).tolist() == [0.5] * 300
    assert load_model(SHIPPED_MODEL.read_bytes()).card.extractor == "claims"


def test_sandbox_does_not_fork(load_model, monkeypatch):
    monkeypatch.delattr(os, "fork")
    assert load_model(graphs.build_forest()).card.features == ["a", "b"]


def test_sandbox_imports_nothing_from_working_directory(load_model, tmp_path):
    (tmp_path / "numpy.py").write_text("raise SystemExit(1)")
    assert load_model(graphs.build_forest()).card.features == ["a", "b"]


def test_sandbox_start_failure_names_cause(load_model, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "absent"))
    with pytest.raises(InputError, match=r"cannot start the sandbox process .*absent: No such file"):
        load_model(graphs.build_forest())


def test_only_an_unchanged_model_in_use_is_shared(load_model):
    identity = graphs.build_model("probabilities = Identity(features)")
    first = load_model(identity)
    assert load_model(identity).graph is first.graph
    assert load_model(graphs.build_model("probabilities = Abs(features)")).graph is not first.graph
