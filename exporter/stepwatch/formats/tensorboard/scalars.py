"""Takes the scalars out of an entry, which is a protobuf `Event`. Only the fields that lead to them are declared."""

import struct
from functools import cache
from math import isfinite
from typing import Any, NamedTuple

# Each message's fields by name, with their numbers and types. A list stands for a repeated field.
_MESSAGES: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "Event": {"wall_time": (1, "double"), "step": (2, "int64"), "summary": (5, "Summary")},
    "Summary": {"value": (1, ["Value"])},
    "Value": {"tag": (1, "bytes"), "simple_value": (2, "float"), "tensor": (8, "Tensor")},
    "Tensor": {"dtype": (1, "int32"), "content": (4, "bytes"), "floats": (5, ["float"]), "doubles": (6, ["double"])},
}
_NUMBER_BY_DTYPE = {1: struct.Struct("<f"), 2: struct.Struct("<d")}
LATEST_TIME = 1e10  # Unix seconds, in the year 2286


class Event(NamedTuple):
    at: float | None
    step: int
    scalars: list[tuple[bytes, float]]  # with their tags


def read_event(entry: bytes) -> Event | None:
    """None if the entry is no event."""
    message, error = _protobuf()
    try:
        event = message.FromString(entry)
    except error:
        return None
    scalars = [(value.tag, number) for value in event.summary.value if (number := _number_in(value)) is not None]
    at = event.wall_time
    return Event(at if isfinite(at) and 0 < at < LATEST_TIME else None, event.step, scalars)


def _number_in(value: Any) -> float | None:
    if value.HasField("simple_value"):
        return float(value.simple_value)
    tensor = value.tensor  # as TensorFlow 2 writes a scalar
    layout = _NUMBER_BY_DTYPE.get(tensor.dtype)
    if layout and len(tensor.content) == layout.size:
        return float(layout.unpack(tensor.content)[0])
    numbers = tensor.floats or tensor.doubles
    return float(numbers[0]) if len(numbers) == 1 else None


@cache
def _protobuf() -> tuple[Any, type[Exception]]:
    """The class of an event, and the error for a bad one. The library costs 7 MiB, so it is imported only here."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

    file, kinds = descriptor_pb2.FileDescriptorProto(name="event.proto"), descriptor_pb2.FieldDescriptorProto
    for name, fields in _MESSAGES.items():
        declared = file.message_type.add(name=name)
        for field_name, (number, kind) in fields.items():
            kind, label = (kind[0], kinds.LABEL_REPEATED) if isinstance(kind, list) else (kind, kinds.LABEL_OPTIONAL)
            field = declared.field.add(name=field_name, number=number, label=label)
            if kind in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Event")), message.DecodeError
