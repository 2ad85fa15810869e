"""Tells a log from the other files that lie beside one: checkpoints, archives and programs."""

import re
from itertools import islice

import webencodings

MAX_CONTROLS = 0.02  # of the characters of a text; about a tenth of random bytes are control characters
MIN_LINES = 3  # of text among binary bytes, which a crashing process may write into its log

_ARCHIVE = "archive; unpack it, and give the logs in it"
# These hold enough text to be misread. An archive's files would be joined into one log.
_SIGNATURES = {
    rb"(?s).{257}ustar(?:\x0000|  \x00)": f"a tar {_ARCHIVE}",
    rb"PK\x03\x04(?s:.{26})[^/]{1,200}/data\.pkl": "a PyTorch checkpoint, not a log",
    rb"PK\x03\x04": f"a zip {_ARCHIVE}",
    rb"7z\xbc\xaf|Rar!\x1a": f"an {_ARCHIVE}",
    rb"\x04\x22\x4d\x18": "compressed with LZ4; pipe it through `lz4 -dc`",
    rb"\x50\x2a\x4d\x18": "compressed with pzstd; give it as a file that ends in .zst",
    rb"\x80[\x02-\x05]": "a checkpoint or another pickle, not a log",
    rb'(?s:.{4})\x00{4}\{"(?:__metadata__|[^"]{1,200}": ?\{"dtype)"': "a safetensors checkpoint, not a log",
    rb"\x89HDF\r\n|GGUF|\x93NUMPY": "a checkpoint or an array, not a log",
    rb"(?s).{23}brain\.Event:": "a TensorBoard event file, which is read only under a name with `.tfevents.`",
    rb"\x7fELF": "a program or a core dump, not a log",
    rb"%PDF-": "a PDF document, not a log",
}
_CONTROL = re.compile(r"[\x00-\x06\x0e-\x1a\x1c-\x1f]")  # without those that a terminal's output has
_LINE_END = re.compile(r"(?<=[\t\x1b -~]{12})[\r\n]")  # twelve plain characters in a row are rare by chance


def kind_of(start: bytes) -> str | None:
    """Says what a file that begins with these bytes is, if that is known to be no log."""
    return next((kind for signature, kind in _SIGNATURES.items() if re.match(signature, start)), None)


def holds_text(data: bytes) -> bool:
    text: str = webencodings.decode(data, "utf-8")[0].strip("\0")
    if len(list(islice(_LINE_END.finditer(text.replace("\0", "")), MIN_LINES))) == MIN_LINES:
        return True
    return len(_CONTROL.findall(text)) < MAX_CONTROLS * len(text)
