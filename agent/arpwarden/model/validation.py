"""Static validation of an ONNX file. onnxruntime would open any file that a model names, and run any loop in it."""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory  # type: ignore[import-untyped]

from arpwarden.errors import InputError

ALLOWED_DOMAINS = {b"", b"ai.onnx", b"ai.onnx.ml"}
# The operators that `arpwarden train` writes. None loops, and none derives an integer, and thus a size, from the input.
ALLOWED_OPERATORS = {
    *(b"Abs", b"Add", b"Concat", b"Constant", b"Conv", b"Expand", b"Gather", b"Gemm", b"Identity", b"LSTM", b"Log"),
    *(b"MatMul", b"MaxPool", b"Mul", b"ReduceSum", b"Relu", b"Reshape", b"Shape", b"Sign", b"Slice", b"Softmax"),
    *(b"Squeeze", b"Transpose", b"TreeEnsemble", b"Unsqueeze"),
}

Field = descriptor_pb2.FieldDescriptorProto
BYTES = Field.TYPE_BYTES
INTEGER = Field.TYPE_INT64
# The required subset of onnx.proto, as {message: {field: (number, type)}}. Gateways do not install the `onnx` package.
SCHEMA: dict[str, dict[str, tuple[int, Any]]] = {
    "Model": {"graphs": (7, "Graph"), "training_info": (20, BYTES), "functions": (25, BYTES)},
    "Graph": {"nodes": (1, "Node"), "initializers": (5, "Tensor"), "sparse_initializers": (15, BYTES)},
    "Node": {"operators": (4, BYTES), "attributes": (5, "Attribute"), "domains": (7, BYTES)},
    "Attribute": {
        "names": (1, BYTES),
        "tensor": (5, "Tensor"),
        "graph": (6, BYTES),
        "integers": (8, INTEGER),
        "tensors": (10, "Tensor"),
        "graphs": (11, BYTES),
        "sparse_tensor": (22, BYTES),
        "sparse_tensors": (23, BYTES),
    },
    "Tensor": {"external_data": (13, BYTES), "data_locations": (14, INTEGER)},
}


def validate_onnx_graph(content: bytes) -> None:
    """Raise `InputError` unless the ONNX file `content` is self-contained and uses only allowed operators."""
    try:
        model = _build_model_class().FromString(content)
    except message.DecodeError:
        raise InputError("not an ONNX model") from None
    nodes = [node for graph in model.graphs for node in graph.nodes]
    _check_structure(model, [attribute for node in nodes for attribute in node.attributes])
    for node in nodes:
        if forbidden := set(node.operators) - ALLOWED_OPERATORS or set(node.domains) - ALLOWED_DOMAINS:
            name = min(forbidden)[:80].decode(errors="replace")
            raise InputError(f"a model may use only the operators that `arpwarden train` writes, not '{name}'")


def _check_structure(model: Any, attributes: list[Any]) -> None:
    tensors = [tensor for graph in model.graphs for tensor in graph.initializers]
    tensors += [tensor for attribute in attributes for tensor in (*attribute.tensor, *attribute.tensors)]
    if any(tensor.external_data or any(tensor.data_locations) for tensor in tensors):
        raise InputError("a model may not keep data in another file")
    if model.functions:
        raise InputError("a model may not define functions")
    if model.training_info or any(attribute.graph or attribute.graphs for attribute in attributes):
        raise InputError("a model may not contain a subgraph")
    has_sparse_initializer = any(graph.sparse_initializers for graph in model.graphs)
    if has_sparse_initializer or any(attribute.sparse_tensor or attribute.sparse_tensors for attribute in attributes):
        raise InputError("a model may not contain sparse tensors")
    for attribute in attributes:
        if b"nodes_featureids" in attribute.names and not all(0 <= index < 1 << 31 for index in attribute.integers):
            raise InputError("a model may not split on a column outside its input")


@cache
def _build_model_class() -> Any:
    """Return the protobuf class for `SCHEMA`. Every field is repeated, so a duplicate field cannot hide a value."""
    file = descriptor_pb2.FileDescriptorProto(name="model")
    for message_name, fields in SCHEMA.items():
        descriptor = file.message_type.add(name=message_name)
        for name, (number, field_type) in fields.items():
            field = descriptor.field.add(name=name, number=number, label=Field.LABEL_REPEATED)
            if field_type in SCHEMA:
                field.type = Field.TYPE_MESSAGE
                field.type_name = f".{field_type}"
            else:
                field.type = field_type
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Model"))
