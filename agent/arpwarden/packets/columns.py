"""Column types. A dataclass field declares its dtype in its annotation, from which the decoder allocates it."""

from dataclasses import dataclass, fields
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeAlias

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Column: TypeAlias = NDArray[Any]
else:
    Column = Any  # a command that reads no packets does not import NumPy

Bool: TypeAlias = Annotated[Column, "bool"]
UInt8: TypeAlias = Annotated[Column, "uint8"]
UInt16: TypeAlias = Annotated[Column, "uint16"]
UInt32: TypeAlias = Annotated[Column, "uint32"]
Int32: TypeAlias = Annotated[Column, "int32"]
Int64: TypeAlias = Annotated[Column, "int64"]

_dtypes_by_type: dict[type[Any], dict[str, str]] = {}


def get_column_dtypes(table_type: type[Any]) -> dict[str, str]:
    """Return the dtype, by name, of each field of the dataclass `table_type` that declares one."""
    if table_type not in _dtypes_by_type:
        metadata = {field.name: getattr(field.type, "__metadata__", None) for field in fields(table_type)}
        _dtypes_by_type[table_type] = {name: annotations[0] for name, annotations in metadata.items() if annotations}
    return _dtypes_by_type[table_type]


@dataclass(slots=True)
class MessageTable:
    """The messages of one protocol in a batch, in packet order. A field that a message lacks is zero.

    An address that can be IPv6 takes two columns: `*_prefix` is its upper 64 bits, or zero for IPv4, and `*_ip` is its
    lower 64 bits. `whole_ip` joins them. A `*_hash` is a non-zero keyed hash. Its key is random for each process, so
    the value must not be stored.
    """

    row: Int64  # index of the message's packet in the columns of `Packets`

    def __len__(self) -> int:
        return len(self.row)

    def select(self, selection: Column) -> Self:
        """Return the messages that `selection`, a Boolean mask or an array of indexes, selects."""
        return type(self)(*(getattr(self, field.name)[selection] for field in fields(self)))

    @classmethod
    @cache
    def get_empty(cls) -> Self:
        """Return the shared table with no messages."""
        import numpy as np

        return cls(*(np.zeros(0, dtype) for dtype in get_column_dtypes(cls).values()))
