"""Ops that read tensors out of strings: raw bytes, Base64, CSV and TensorProtos."""

from collections.abc import Sequence

import numpy as np

from tailrace._core.kernels.parsing import decoding as kernels
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array, dtype_code, dtype_name, numpy_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.formats.definitions import attr_bytes, read_tensor
from tailrace.ops.definition import native_op, op
from tailrace.ops.facts import like_first
from tailrace.ops.text.items import one_string

native_op("DecodeBase64", inputs=1, outputs="string", facts=like_first)(kernels.DecodeBase64)


@native_op("EncodeBase64", inputs=1, outputs="string", facts=like_first)
def encode_base64(*, pad: bool = False) -> Kernel:
    return kernels.EncodeBase64(pad)


@native_op("DecodeRaw", inputs=1, outputs="out_type")
@native_op("DecodePaddedRaw", inputs=2, outputs="out_type")
def decode_raw(*, out_type: str, little_endian: bool = True) -> Kernel:
    return kernels.DecodeRaw(dtype_code(out_type), little_endian)


@native_op("DecodeCSV", inputs=(1, None), outputs="OUT_TYPE")
def decode_csv(
    *, field_delim: str = ",", use_quote_delim: bool = True, na_value: str = "", select_cols: Sequence[int] = ()
) -> Kernel:
    delimiter, selected = attr_bytes(field_delim), np.array(select_cols, np.int64)
    if len(delimiter) != 1:
        raise InvalidArgumentError("field_delim must be one byte")
    if (np.diff(selected, prepend=-1) <= 0).any():
        raise InvalidArgumentError("select_cols must increase, and not be negative")
    return kernels.DecodeCsv(delimiter[0], use_quote_delim, attr_bytes(na_value), selected)


@op("ParseTensor", outputs="out_type", kernel=lambda out_type: kernels.ParseTensor(dtype_code(out_type)))
def parse_tensor(serialized: Array, *, out_type: str) -> Array:
    from tailrace.formats.proto.graph import convert_tensor
    from tailrace.formats.proto.messages import message_class

    message = message_class("TensorProto").FromString(one_string(serialized, "the serialised tensor"))
    tensor = convert_tensor(message, "the tensor")
    dtype = tensor.dtype if isinstance(tensor, np.ndarray) else tensor.spec.dtype
    if dtype != numpy_dtype(out_type):
        raise InvalidArgumentError(f"the tensor is {dtype_name(dtype)}, and not {out_type}")
    return read_tensor(tensor)
