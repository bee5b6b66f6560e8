"""What to tell someone whose file is not what it should be."""

import posixpath
import re
from typing import NoReturn

from tailrace.errors import ModelFormatError
from tailrace.formats.files import ModelFiles

TEXT_ENDINGS = (".pbtxt", ".pb.txt")  # of a graph in protobuf's text form

# How files start.
HDF5 = rb"\x89HDF\r\n\x1a\n"
ZIP = rb"PK(\x03\x04|\x05\x06)"
GZIP = rb"\x1f\x8b"
TAR = rb"(?s).{257}ustar(\x0000|  \x00)"
JSON = rb'(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*"?\0?\{'

_LITE = "a TensorFlow Lite model: run it with LiteRT, or open the SavedModel or frozen graph that it was made from"
_ONNX = "an ONNX model: run it with ONNX Runtime, or open the TensorFlow model that it was made from"
_CHECKPOINT = "part of a checkpoint, which holds no graph: open the model's .meta file or SavedModel folder"
_CHUNKED = (
    "the chunked form of a SavedModel, which tailrace does not read: "
    "save the model again without `experimental_image_format`"
)

_BY_EXTENSION = {".cpb": _CHUNKED, ".tflite": _LITE, ".onnx": _ONNX, ".index": _CHECKPOINT}

# Left by a download that failed, in place of a file of any kind.
_STAND_INS = (
    (rb"\Z", "empty: download or export it again"),
    (rb"version https://git-lfs", "a Git LFS pointer, not the file itself: run `git lfs pull` in its repository"),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml)",
        "a web page, probably an error or a preview saved in place of the file: download the raw file again",
    ),
)
_OTHER_FORMATS = (
    (rb"(?s).{4}TFL3", _LITE),
    (rb"\x08\x01\x12", "the graph file of a SavedModel: name it saved_model.pb, and open its folder"),
    (rb"\x08[\x02-\x20][\x12\x1a\x22\x28\x32\x3a]", _ONNX),
    (rb'\s*\{\s*"', "JSON, but no whole Keras architecture. A TF.js model is opened by a name that ends in .json"),
)


def starts_like(head: bytes, *patterns: bytes) -> bool:
    return any(re.match(pattern, head) for pattern in patterns)


def refuse_by_extension(files: ModelFiles, name: str) -> None:
    if kind := _BY_EXTENSION.get(posixpath.splitext(name.lower())[1]):
        raise ModelFormatError(f"{files.describe(name)} is {kind}")


def _refuse(files: ModelFiles, name: str, kinds: tuple[tuple[bytes, str], ...]) -> None:
    head = files.peek(name, 256)
    for pattern, kind in kinds:
        if re.match(pattern, head):
            raise ModelFormatError(f"{files.describe(name)} is {kind}")


def refuse_stand_in(files: ModelFiles, name: str) -> None:
    _refuse(files, name, _STAND_INS)


def refuse_unparsed(files: ModelFiles, name: str, problem: str, *, is_json: bool = False) -> NoReturn:
    """Say what a file is instead, or else state the problem.

    This comes only after parsing has failed, because a valid GraphDef can begin like most of these.
    """
    _refuse(files, name, _STAND_INS + (_OTHER_FORMATS[:-1] if is_json else _OTHER_FORMATS))
    raise ModelFormatError(f"{files.describe(name)} {problem}")
