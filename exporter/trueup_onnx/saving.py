"""Writes a model so that what is at the destination is replaced only by a complete, checked file."""

from __future__ import annotations

import contextlib
import io
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, TypeAlias

import onnx_ir as ir

from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.errors import ExportError, diagnose, invalid

Destination: TypeAlias = "str | os.PathLike[str] | IO[bytes]"
Stored: TypeAlias = bytes | Path
"""A model as ONNX Runtime and the checker can take it."""

LARGEST_SINGLE_FILE = 2**31 - 2**26
"""Protobuf's limit of 2 GiB, less room for the graph."""
_SMALLEST_EXTERNAL_TENSOR = 1024


def weight_bytes(model: ir.Model) -> int:
    constants = [node.attributes.get_tensor("value") for node in model.graph.all_nodes() if node.op_type == "Constant"]
    tensors = [*(weight.const_value for graph in model.graphs() for weight in graph.initializers.values()), *constants]
    return sum(tensor.nbytes for tensor in tensors if tensor is not None)


def check_destination(destination: object, external_data: bool | None) -> None:
    """Refuse at once what could not be written at the end of a long export."""
    if destination is None:
        return
    if hasattr(destination, "write"):
        if isinstance(destination, io.TextIOBase):
            raise invalid("f", "the file must be open in binary mode")
        if external_data:
            raise invalid("external_data", "it needs a path to write beside, not an open file")
        return
    if not isinstance(destination, str | os.PathLike):
        raise invalid("f", f"expected a path or a binary file, not {type(destination).__name__}")
    path = Path(os.path.realpath(destination))
    if path.is_dir():
        raise file_error(destination, "it is a folder")
    if not path.parent.is_dir():
        raise file_error(destination, "its folder does not exist")
    if path.exists() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise file_error(destination, "the file is read-only")


def file_error(path: object, reason: str) -> ExportError:
    return ExportError(diagnose(rules.file_error, path=str(path), reason=reason))


def save(
    model: ir.Model,
    destination: Destination | None,
    external_data: bool | None,
    check: Callable[[Stored], None] | None = None,
) -> None:
    """Write the model, if `check` raises nothing for it.

    Args:
        model: Its weights are read one at a time when they go to external data.
        destination: A path or a binary file. With `None`, the model is only checked.
        external_data: Whether weights go to `<destination>.data`. By default they do when one file cannot hold them.
        check: Called with exactly what is about to be written.
    """
    check_destination(destination, external_data)
    large = weight_bytes(model) > LARGEST_SINGLE_FILE
    if large and external_data is False and destination is not None:
        raise invalid("external_data", "a single ONNX file holds at most 2 GB, and this model is larger")
    try:
        if destination is None:
            if check:
                with stored(model) as temporary:
                    check(temporary)
        elif isinstance(destination, str | os.PathLike) and (
            os.path.isfile(destination) or not os.path.exists(destination)
        ):
            _replace(model, Path(os.path.realpath(destination)), large or bool(external_data), check)
        elif large or external_data:
            raise invalid("f", "a model with external data needs the path of an ordinary file")
        else:
            data = ir.to_proto(model).SerializeToString()
            if check:
                check(data)
            if isinstance(destination, str | os.PathLike):
                Path(destination).write_bytes(data)  # a pipe or a device
            else:
                destination.write(data)
    except OSError as error:
        raise file_error(destination or error.filename, error.strerror or str(error)) from error


@contextlib.contextmanager
def stored(model: ir.Model) -> Iterator[Stored]:
    if weight_bytes(model) <= LARGEST_SINGLE_FILE:
        yield ir.to_proto(model).SerializeToString()
        return
    with tempfile.TemporaryDirectory(prefix="trueup-") as folder:
        _write(model, Path(folder, "model.onnx"), external=True)
        yield Path(folder, "model.onnx")


def _write(model: ir.Model, path: Path, external: bool) -> None:
    data = f"{path.name}.data" if external else None
    ir.save(model, path, format="protobuf", external_data=data, size_threshold_bytes=_SMALLEST_EXTERNAL_TENSOR)


def _replace(model: ir.Model, path: Path, external: bool, check: Callable[[Stored], None] | None) -> None:
    with tempfile.TemporaryDirectory(prefix=".trueup-", dir=path.parent) as folder:
        staged = Path(folder, path.name)
        _write(model, staged, external)
        if check:
            check(staged)
        new_data, data, old_data = Path(f"{staged}.data"), Path(f"{path}.data"), Path(f"{staged}.old")
        if data.is_dir() and new_data.exists():
            raise file_error(data, "it is a folder")
        for file in (staged, new_data):
            if file.exists() and path.exists():
                with open(file, "rb+") as written:  # there is something to lose in a power cut
                    os.fsync(written.fileno())
                shutil.copymode(path, file)
        try:
            if new_data.exists():
                if os.path.lexists(data):
                    os.replace(data, old_data)
                os.replace(new_data, data)
            os.replace(staged, path)
        except BaseException:
            if os.path.lexists(old_data):
                os.replace(old_data, data)
            raise
