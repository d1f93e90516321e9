"""Serializes nested values as an .npz archive of arrays and one JSON document. Reading one executes no code."""

import dataclasses
import io
import json
from collections.abc import Collection
from typing import Any

import numpy as np

_DOCUMENT = "document"


def serialize_value(value: object, record_types: Collection[type]) -> bytes:
    """`value` may nest JSON's types, tuples, complex numbers, NumPy values and instances of `record_types`.

    `record_types` are dataclasses or named tuples. Raises TypeError for any other type.
    """
    arrays: dict[str, Any] = {}

    def encode_node(node: Any) -> Any:
        """Everything but a list or a JSON scalar becomes a one-key object, {tag: payload}."""
        if type(node) in record_types:
            fields = [getattr(node, name) for name in _list_field_names(type(node))]
            return {type(node).__name__: encode_node(fields)}
        if isinstance(node, np.ndarray | np.generic):
            arrays[name := str(len(arrays))] = node
            return {"array" if isinstance(node, np.ndarray) else "scalar": name}
        if type(node) is list:
            return [encode_node(item) for item in node]
        if type(node) is tuple:
            return {"tuple": encode_node(list(node))}
        if type(node) is dict:
            return {"dict": encode_node([list(item) for item in node.items()])}
        if type(node) is complex:
            return {"complex": [node.real, node.imag]}
        if node is None or type(node) in (bool, int, float, str):
            return node
        raise TypeError(f"{type(node).__name__} is not serializable; expected it in record_types={record_types}")

    document = np.frombuffer(json.dumps(encode_node(value)).encode(), np.uint8)
    np.savez(archive := io.BytesIO(), allow_pickle=False, **arrays, **{_DOCUMENT: document})
    return archive.getvalue()


def deserialize_value(content: bytes, record_types: Collection[type]) -> Any:
    """The inverse of `serialize_value`. Raises ValueError if `content` is damaged or names another record type."""
    types_by_name = {record_type.__name__: record_type for record_type in record_types}

    def decode_node(node: dict[str, Any]) -> Any:
        [(tag, payload)] = node.items()
        match tag:
            case "array":
                return arrays[payload]
            case "scalar":
                return arrays[payload][()]
            case "tuple":
                return tuple(payload)
            case "dict":
                return dict(payload)
            case "complex":
                return complex(*payload)
        record_type = types_by_name[tag]
        return record_type(**dict(zip(_list_field_names(record_type), payload, strict=True)))

    try:
        with np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as arrays:
            return json.loads(arrays[_DOCUMENT].tobytes(), object_hook=decode_node)
    except Exception as error:  # zipfile, NumPy and the record types each raise their own
        raise ValueError(f"content is not a serialized value: {error!r}") from error


def _list_field_names(record_type: Any) -> list[str]:
    if dataclasses.is_dataclass(record_type):
        return [field.name for field in dataclasses.fields(record_type)]
    return list(record_type._fields)
