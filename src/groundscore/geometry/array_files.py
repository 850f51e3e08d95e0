"""Arrays that were saved by NumPy or torch. No pickled code is ever run."""

import io
import math
import zipfile
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np
import numpy.typing as npt

from groundscore.core import limits, tensors
from groundscore.core.errors import BadValue, GroundscoreError, excerpt, first_few

Array = npt.NDArray[Any]

_NPY, _ZIP = b"\x93NUMPY", b"PK\x03\x04"
_OLD_TORCH = b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"
_NO_INSTANCES = np.zeros((0, 1, 1), bool)
_WIDEST_TABLE = 6  # Boxes, perhaps with a score and a class.


def is_array_file(data: bytes) -> bool:
    return data.startswith((_NPY, _ZIP, _OLD_TORCH))


def to_npy(values: Array) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, values, allow_pickle=False)
    return buffer.getvalue()


def to_npz(values: Array) -> bytes:
    """Compressed, and the same bytes for the same array."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("values.npy"), to_npy(values), zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def read_array(data: bytes) -> Array:
    """The array of a `.npy`, `.npz` or `.pt` file. Of several, it is the only one that is shaped like an image."""
    try:
        if data.startswith(_ZIP):
            return _from_archive(data)
        return _from_torch(data) if data.startswith(_OLD_TORCH) else _from_npy(data)
    except (BadValue, GroundscoreError):
        raise
    except Exception as error:  # A damaged header can fail in the tokenizer, the parser, zlib or NumPy.
        raise BadValue(f"it is no whole .npy, .npz or .pt file ({error})") from error


def _from_npy(data: bytes) -> Array:
    npy, file = np.lib.format, io.BytesIO(data)
    # The header is checked first, because NumPy allocates whatever it claims.
    is_old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = npy.read_array_header_1_0(file) if is_old else npy.read_array_header_2_0(file)
    if dtype.kind not in "fiub":
        raise BadValue(f"it holds values of the type {dtype}. Save an array of numbers, and bfloat16 as float32")
    if math.prod(shape) * dtype.itemsize > len(data):
        raise BadValue(f"it is too short for the shape {shape} that it claims, so it was not saved whole")
    values: Array = tensors.to_numpy(np.load(io.BytesIO(data), allow_pickle=False))
    return values


def _from_archive(data: bytes) -> Array:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        if sum(member.file_size for member in members) > max(limits.ARRAY_BYTES, len(data)):
            raise BadValue(f"it is past the limit of {limits.ARRAY_BYTES:,} bytes when unpacked")
        if any(member.filename.endswith("/data.pkl") for member in members):
            return _from_torch(data)
        found, problem = {}, None
        for member in members:
            try:
                found[member.filename.removesuffix(".npy")] = _from_npy(archive.read(member))
            except BadValue as error:  # It may be a label beside the mask.
                problem = error
    if problem and not any(map(_is_like_an_image, found.values())):
        raise problem
    return _the_one_image(found)


def _from_torch(data: bytes) -> Array:
    # Not a fault of one row: installing torch would not have that row read again.
    if find_spec("torch") is None:
        raise GroundscoreError("a .pt file can be read only where torch is installed. Install it, or save .npy files.")
    import torch

    try:
        saved = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except Exception as error:
        raise BadValue("it is damaged, or holds other objects than tensors. Save a tensor, or a .npy file") from error
    if isinstance(saved, Mapping):
        found = {str(name): _stacked(value) for name, value in saved.items() if _holds_tensors(value)}
        # An empty list may be that of the labels, and counts only where nothing else is like a mask.
        surely = {name: values for name, values in found.items() if values.shape != _NO_INSTANCES.shape}
        has_image = any(map(_is_like_an_image, surely.values()))
        return _NO_INSTANCES if len(surely) < len(found) and not has_image else _the_one_image(surely)
    if not _holds_tensors(saved):
        raise BadValue(f"it holds {excerpt(saved)}, which is no tensor")
    return _stacked(saved)


def _holds_tensors(value: Any) -> bool:
    return all(map(tensors.is_array, value)) if isinstance(value, list | tuple) else tensors.is_array(value)


def _stacked(value: Any) -> Array:
    """A tensor, or a list of them with one for each instance."""
    if not isinstance(value, list | tuple):
        values: Array = tensors.to_numpy(value)
        return values
    return np.stack([tensors.to_numpy(item) for item in value]) if value else _NO_INSTANCES


def _is_like_an_image(values: Array) -> bool:
    return values.ndim > 2 or (values.ndim == 2 and min(values.shape) > _WIDEST_TABLE)


def _the_one_image(arrays: Mapping[str, Array]) -> Array:
    """Names do not decide between two, since the one called `mask` is as often the truth."""
    images = [values for values in arrays.values() if len(arrays) == 1 or _is_like_an_image(values)]
    if len(images) != 1:
        held = f"the arrays {first_few(list(arrays))}" if arrays else "no array"
        raise BadValue(f"it holds {held}, so it is unclear which is meant. Save that one alone")
    return images[0]
