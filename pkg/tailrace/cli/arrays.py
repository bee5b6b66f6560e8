"""Arrays in files."""

import zipfile
from collections.abc import Mapping
from typing import BinaryIO

import numpy as np
from numpy.lib.format import read_array, write_array
from numpy.lib.npyio import NpzFile

from tailrace.dtypes import STRING, Array
from tailrace.errors import InvalidArgumentError


def read_npy(path: str) -> Array:
    try:
        with open(path, "rb") as file:
            return read_array(file, allow_pickle=False)
    except OSError as error:
        raise InvalidArgumentError(f"cannot read {path}: {error.strerror or error}") from error
    except Exception as error:  # NumPy parses the header as Python source, which fails in many ways
        raise InvalidArgumentError(
            f"{path} is not a .npy file of numbers or fixed-width strings, as numpy.save writes them ({error})"
        ) from error


def read_npz(path: str) -> dict[str, Array]:
    try:
        with open(path, "rb") as file, NpzFile(file) as archive:
            return dict(archive)
    except Exception as error:
        raise InvalidArgumentError(f"{path} cannot be read as a .npz file of numbers or strings: {error}") from error


def write_npz(destination: BinaryIO, arrays: Mapping[str, Array]) -> None:
    """Unlike `numpy.savez`, this takes any name, and pickles nothing."""
    plain = {name: _without_objects(name, array) for name, array in arrays.items()}
    with zipfile.ZipFile(destination, "w") as archive:
        for name, array in plain.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                write_array(file, array, allow_pickle=False)


def _without_objects(name: str, array: Array) -> Array:
    if array.dtype != STRING:
        return array
    if any(item.endswith(b"\0") for item in array.flat):
        raise InvalidArgumentError(f"{name!r} has a string that ends in a zero byte, which a .npz file would lose")
    return array.astype(np.bytes_)
