"""Small ONNX models with two features, built from ONNX's text format."""

import json

import onnx
import onnx.parser

HEADER = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 5, "com.microsoft" : 1, "custom" : 1]>'
CARD = {
    "format": 1,
    "method": "sh-iorf",
    "extractor": "table",
    "features": ["a", "b"],
    "inputs": [],
    "window": 0,
    "preprocessing": {"medians": [0, 0], "spreads": [1, 1]},
    "threshold": 0.5,
}


def build_model(body, constants="", shape="N, 2", functions="", **card):
    signature = f"(float[{shape}] features) => (float[N, M] probabilities)"
    model = onnx.parser.parse_model(f"{HEADER} graph {signature} <{constants}> {{ {body} }} {functions}")
    onnx.helper.set_model_props(model, {"arpwarden": json.dumps(CARD | card)})
    return model


def build_forest(columns="0, 1", next_node=1, **card):
    body = f"""probabilities = ai.onnx.ml.TreeEnsemble <n_targets = 1, tree_roots = [0], nodes_featureids = [{columns}],
        nodes_splits = float[2] {{0.5, 0.5}}, nodes_modes = uint8[2] {{0, 0}}, nodes_truenodeids = [0, 1],
        nodes_trueleafs = [1, 1], nodes_falsenodeids = [{next_node}, 2], nodes_falseleafs = [0, 1],
        leaf_targetids = [0, 0, 0], leaf_weights = float[3] {{0.0, 0.25, 1.0}}> (features)"""
    return build_model(body, **card)


def build_network():
    """Return a minimal model with the layer types of RCLNet."""
    body = """image = Unsqueeze(features, one)
        filtered = Conv <kernel_shape = [1, 3], pads = [0, 1, 0, 1], strides = [1, 1], group = 1> (image, kernel)
        pooled = MaxPool <kernel_shape = [1, 2], strides = [1, 2], ceil_mode = 1> (filtered)
        rows = Reshape(pooled, shape)
        steps = Transpose <perm = [1, 0, 2]> (rows)
        states, last = LSTM <hidden_size = 1> (steps, gates, gates)
        summary = Gather <axis = 0> (last, zero)
        logits = MatMul(summary, dense)
        probabilities = Softmax <axis = 1> (logits)"""
    constants = """int64[1] one = {1}, int64 zero = {0}, int64[3] shape = {-1, 3, 1}, float[1, 2] dense = {1, -1},
        float[1, 1, 1, 3] kernel = {1, 2, 1}, float[1, 4, 1] gates = {1, 1, 1, 1}"""
    return build_model(body, constants, shape="N, 3, 2", window=3)
