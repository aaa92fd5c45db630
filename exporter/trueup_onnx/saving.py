"""Writes a model so that what is at the destination is replaced only by a complete, checked file."""

from __future__ import annotations

import contextlib
import io
import os
import secrets
import shutil
import tempfile
import zlib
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
    try:
        path = Path(os.path.realpath(destination))
        if path.is_dir():
            raise file_error(destination, "it is a folder")
        if not path.parent.is_dir():
            raise file_error(destination, "its folder does not exist")
        if path.exists() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
            raise file_error(destination, "the file is read-only")
    except (OSError, ValueError) as error:  # as for a name that is too long, or a folder that may not be entered
        raise file_error(destination, getattr(error, "strerror", None) or str(error)) from error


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
            _replace(model, Path(destination), large or bool(external_data), check)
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
        _write(model, Path(folder, "model.onnx"), "model.onnx.data")
        yield Path(folder, "model.onnx")


def _write(model: ir.Model, path: Path, data: str | None) -> None:
    ir.save(model, path, format="protobuf", external_data=data, size_threshold_bytes=_SMALLEST_EXTERNAL_TENSOR)


def _replace(model: ir.Model, destination: Path, external: bool, check: Callable[[Stored], None] | None) -> None:
    """At every instant the destination holds a whole model, the old one or the new one."""
    path = Path(os.path.realpath(destination))
    # Loaders look for the weights beside the path that they are given, and follow no link to them. So a link in
    # another folder needs a copy there. Its name is that link's alone: once the model has been replaced by way of
    # another path, the copy is out of date, and must not load with the new graph.
    folders = list(dict.fromkeys([path.parent, destination.parent.resolve()]))
    link = os.fsencode(folders[-1] / destination.name)
    name = f"{path.name}.{zlib.crc32(link):08x}" if len(folders) > 1 else path.name
    places = [folder / f"{name}.data" for folder in folders]
    with tempfile.TemporaryDirectory(prefix=".trueup-", dir=path.parent) as folder:
        graph, data = Path(folder, path.name), Path(folder, f"{name}.data")
        _write(model, graph, data.name if external else None)
        if check:
            check(graph)
        if data.exists():
            if taken := next(filter(Path.is_dir, places), None):
                raise file_error(taken, "it is a folder")
            with _spare_model(graph, data, places, path):
                for place in places[1:]:
                    _copy(data, place, path)
                _move(data, places[0], path)
                _move(graph, path, path)
        else:
            _move(graph, path, path)


@contextlib.contextmanager
def _spare_model(graph: Path, data: Path, places: list[Path], path: Path) -> Iterator[None]:
    """While the old weights are replaced, `path` holds the new model with a copy of its weights under another name.

    After a failure in between, that copy stays, since the model needs it.
    """
    if not path.exists() or not any(map(os.path.lexists, places)):
        yield
        return
    name = f"{data.stem}.{secrets.token_hex(4)}.data"
    model = ir.load(graph, format="protobuf")
    for weight in (weight for each in model.graphs() for weight in each.initializers.values()):
        if isinstance(old := weight.const_value, ir.ExternalTensor):
            weight.const_value = ir.ExternalTensor(
                name, old.offset, old.length, old.dtype, shape=old.shape, name=old.name
            )
    spare, copies = graph.with_name(f"{name}.onnx"), [place.with_name(name) for place in places]
    spare.write_bytes(ir.to_proto(model).SerializeToString())
    try:
        for copy in copies:
            _copy(data, copy, path)
        _move(spare, path, path)
    finally:
        if spare.exists():  # the old model is still in place
            _remove(copies)
    yield
    _remove(copies)


def _remove(files: list[Path]) -> None:
    for file in files:
        file.unlink(missing_ok=True)


def _copy(source: Path, target: Path, old: Path) -> None:
    with tempfile.TemporaryDirectory(prefix=".trueup-", dir=target.parent) as folder:
        _move(shutil.copyfile(source, Path(folder, target.name)), target, old)


def _move(source: Path, target: Path, old: Path) -> None:
    """Put a finished file in place, with the permissions of the old model if there is one."""
    if old.exists():
        with open(source, "rb+") as written:  # there is something to lose in a power cut
            os.fsync(written.fileno())
        shutil.copymode(old, source)
    os.replace(source, target)
