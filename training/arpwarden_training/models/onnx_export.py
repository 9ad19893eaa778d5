"""Exports trained models as ONNX files."""

from typing import Any

import msgspec
import numpy as np

# Imported first because it disables onnxruntime's telemetry, and skl2onnx may import onnxruntime.
from arpwarden.model import METADATA_KEY, Card  # isort: skip

import onnx
from onnx.numpy_helper import from_array
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType
from sklearn.ensemble import RandomForestClassifier

from arpwarden import InputError

SKL2ONNX_OPSETS = {"": 17, "ai.onnx.ml": 3}
OUTPUT_OPSETS = {"": 21, "ai.onnx.ml": 5}
IR_VERSION = 10
BRANCH_LEQ = 0  # a node mode of TreeEnsemble


def export_forest(forest: RandomForestClassifier) -> onnx.ModelProto:
    inputs = [("features", FloatTensorType([None, forest.n_features_in_]))]
    model = convert_sklearn(forest, "sh-iorf", inputs, target_opset=SKL2ONNX_OPSETS, options={"zipmap": False})
    return _convert_to_tree_ensemble(model)


def _convert_to_tree_ensemble(model: onnx.ModelProto) -> onnx.ModelProto:
    """Replace skl2onnx's TreeEnsembleClassifier with a TreeEnsemble, which needs a fraction of its memory."""
    (classifier,) = (node for node in model.graph.node if node.op_type == "TreeEnsembleClassifier")
    attributes = {item.name: np.array(onnx.helper.get_attribute_value(item)) for item in classifier.attribute}
    is_leaf = attributes["nodes_modes"] == b"LEAF"
    is_branch = ~is_leaf
    roots = np.flatnonzero(attributes["nodes_nodeids"] == 0)
    if is_leaf[roots].any():
        raise InputError("too little training data: a tree of the forest has no split")
    # TreeEnsemble numbers branches and leaves separately across the forest; the input numbers all nodes per tree.
    node_ids = np.where(is_leaf, is_leaf.cumsum(), is_branch.cumsum()) - 1
    leaf_ids = node_ids[roots[attributes["class_treeids"]] + attributes["class_nodeids"]]
    leaf_weights = np.zeros(is_leaf.sum(), np.float32)
    leaf_weights[leaf_ids] = attributes["class_weights"]
    child_attributes: dict[str, Any] = {}
    for side in ("true", "false"):
        children = (roots[attributes["nodes_treeids"]] + attributes[f"nodes_{side}nodeids"])[is_branch]
        child_attributes[f"nodes_{side}nodeids"] = node_ids[children]
        child_attributes[f"nodes_{side}leafs"] = is_leaf[children].astype(int)
    node = onnx.helper.make_node(
        "TreeEnsemble",
        ["features"],
        ["probabilities"],
        domain="ai.onnx.ml",
        n_targets=1,
        tree_roots=node_ids[roots],
        nodes_featureids=attributes["nodes_featureids"][is_branch],
        nodes_splits=from_array(attributes["nodes_values"][is_branch].astype(np.float32)),
        nodes_modes=from_array(np.full(is_branch.sum(), BRANCH_LEQ, np.uint8)),
        leaf_targetids=[0] * len(leaf_weights),
        leaf_weights=from_array(leaf_weights),
        **child_attributes,
    )
    output = onnx.helper.make_tensor_value_info("probabilities", onnx.TensorProto.FLOAT, [None, 1])
    graph = onnx.helper.make_graph([node], "sh-iorf", model.graph.input, [output])
    opsets = [onnx.helper.make_opsetid(domain, version) for domain, version in OUTPUT_OPSETS.items()]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


def serialise_model(model: onnx.ModelProto, card: Card) -> bytes:
    """Store `card` in the metadata of `model`, and return the content of the model file."""
    onnx.helper.set_model_props(model, {METADATA_KEY: msgspec.json.encode(card).decode()})
    return bytes(model.SerializeToString())
