"""Loads the model and the example that the command line names."""

from __future__ import annotations

import importlib
import importlib.util
import logging
import math
import os
import re
import sys
import warnings
import zipfile
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from trueup_onnx.errors import ExportError, brief, invalid
from trueup_onnx.saving import file_error

_INPUT = re.compile(r"(?P<shape>\d+(x\d+)*|scalar)(:(?P<dtype>\w+))?", re.IGNORECASE)
_INPUT_TYPES: tuple[Any, ...] = (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
_INPUT_TYPES += (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_MOST_ELEMENTS = 2**31


class Loaded(NamedTuple):
    model: Any
    args: Any = ()
    kwargs: dict[str, Any] | None = None


def load_model(source: str) -> Loaded:
    """Load a `.pt2` file, a TorchScript file, or `module:factory`. All three run code from the source."""
    module, _, factory = source.rpartition(":")
    try:
        if os.path.exists(source) or not module or not all(part.isidentifier() for part in factory.split(".")):
            return Loaded(_from_file(source))
        return _from_factory(module, factory)
    except ExportError:
        raise
    except OSError as error:
        raise file_error(source, error.strerror or str(error)) from error
    except Exception as error:
        raise file_error(source, f"it could not be loaded: {brief(error)}") from error


def model_file(source: str) -> str:
    """The file that `load_model` has read, or was meant to."""
    module = source.rpartition(":")[0]
    if os.path.exists(source) or not module:
        return source
    return getattr(sys.modules.get(module), "__file__", None) or module


def _from_file(path: str) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            members = {name.partition("/")[2] or name for name in archive.namelist()}
    except zipfile.BadZipFile:
        raise file_error(path, "it is neither a .pt2 file nor a TorchScript file") from None
    with warnings.catch_warnings(), open(path, "rb") as file:
        warnings.simplefilter("ignore")
        if "constants.pkl" in members:
            return torch.jit.load(file, map_location="cpu")  # type: ignore[no-untyped-call]
        if "data.pkl" in members:
            raise file_error(path, "it comes from torch.save and holds no graph; load it in a module:factory")
        logging.getLogger("torch.export").setLevel(logging.ERROR)  # it logs a traceback before it raises
        return torch.export.load(file)


def _from_factory(name: str, factory: str) -> Loaded:
    found: Any
    if name.endswith(".py"):
        folder, file = os.path.split(os.path.abspath(name))
        sys.path.insert(0, folder)
        spec = importlib.util.spec_from_file_location(file.removesuffix(".py"), name)
        assert spec is not None and spec.loader is not None
        found = importlib.util.module_from_spec(spec)
        sys.modules.setdefault(spec.name, found)
        spec.loader.exec_module(found)
    else:
        sys.path.insert(0, os.getcwd())
        found = importlib.import_module(name)
    for part in factory.split("."):
        found = getattr(found, part)
    made = found if isinstance(found, torch.nn.Module | torch.export.ExportedProgram) else found()
    if isinstance(made, tuple) and not 1 <= len(made) <= 3:
        raise invalid(f"{name}:{factory}", "expected model, (model, args) or (model, args, kwargs)")
    return Loaded(*made) if isinstance(made, tuple) else Loaded(made)


def with_example(loaded: Loaded, inputs: Sequence[str], example: str | None) -> Loaded:
    """The model with the example from `--input` or `--example`, if one is given."""
    if inputs:
        generator = torch.Generator().manual_seed(0)
        return Loaded(loaded.model, tuple(_random_input(text, generator) for text in inputs))
    if example is None:
        return loaded
    try:
        saved = torch.load(example, map_location="cpu", weights_only=True)
    except OSError as error:
        raise file_error(example, error.strerror or str(error)) from error
    except Exception as error:
        raise file_error(example, "expected tensors saved with torch.save: one, a tuple or a dict") from error
    if isinstance(saved, dict):
        return Loaded(loaded.model, (), saved)
    return Loaded(loaded.model, tuple(saved) if isinstance(saved, list) else saved)


def _random_input(text: str, generator: torch.Generator) -> torch.Tensor:
    match = _INPUT.fullmatch(text)
    dtype: Any = getattr(torch, (match["dtype"] or "float32").lower(), None) if match else None
    if match is None or dtype not in _INPUT_TYPES:
        raise invalid(
            "--input", f"expected a shape and an optional type, such as 1x3x224x224 or 2x8:int64, not {text!r}"
        )
    shape = [int(size) for size in re.findall(r"\d+", match["shape"])]
    if math.prod(shape) > _MOST_ELEMENTS:
        raise invalid("--input", f"{text} has more than {_MOST_ELEMENTS:,} elements")
    if dtype.is_floating_point:
        return torch.randn(shape, generator=generator).to(dtype)
    return torch.randint(0, 2, shape, generator=generator).to(dtype)  # valid as indices and as masks
