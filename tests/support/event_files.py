"""Writes TensorBoard event files by hand, without the libraries that stepwatch reads them with."""

import struct

from support.core import START

NAME = "events.out.tfevents.1767225600.node1.4242.0"


def _checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _nested(field, data):
    return bytes([field << 3 | 2]) + _varint(len(data)) + data


def header(length):
    return struct.pack("<Q", length) + _checksum(struct.pack("<Q", length))


def entry(data):
    return header(len(data)) + data + _checksum(data)


def _event(at, step, rest):
    return entry(b"\x09" + struct.pack("<d", at) + b"\x10" + _varint(step) + rest)


def opening(at=START):
    return _event(at, 0, _nested(3, b"brain.Event:2"))


def scalars(at, step, values, as_tensor=False):
    """An entry for each tag. TensorFlow 2 writes a scalar `as_tensor`."""
    data = b""
    for tag, value in values.items():
        packed = struct.pack("<f", value)
        number = _nested(8, b"\x08\x01" + _nested(2, b"") + _nested(4, packed)) if as_tensor else b"\x15" + packed
        data += _event(at, step, _nested(5, _nested(1, _nested(1, tag.encode()) + number)))
    return data


def loss_at(step):
    return 0.4 + 30 / (step + 11) + step * 37 % 19 / 1000


def training(steps, seconds=0.5, start=START, tag="train_loss", loss=loss_at):
    """A loss at each of these steps, which take so many seconds each, counted from step 0 at `start`."""
    return b"".join(scalars(start + (step + 1) * seconds, step, {tag: loss(step)}) for step in steps)
