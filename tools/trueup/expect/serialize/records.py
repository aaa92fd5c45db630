"""Recognize the types of the standard library and of other packages, without importing those."""

from __future__ import annotations

import dataclasses
from functools import lru_cache
from typing import Any

_PRINTED_EXACTLY = {
    *("decimal.Decimal", "fractions.Fraction", "uuid.UUID", "datetime.timezone", "zoneinfo.ZoneInfo"),
    *("ipaddress._IPAddressBase", "numpy.dtype", "torch.dtype", "torch.device", "pandas.Period", "pandas.Interval"),
    *("pydantic.AnyUrl", "pydantic_core.Url", "pydantic.SecretStr", "pydantic.SecretBytes"),  # secrets print as stars
}


def lineage(value: object) -> frozenset[str]:
    """Name a value's class and its bases by their top-level packages, such as `pandas.DataFrame`."""
    return _qualified(type(value).__mro__)


@lru_cache(maxsize=1024)
def _qualified(classes: tuple[type, ...]) -> frozenset[str]:
    return frozenset(f"{str(cls.__module__).partition('.')[0]}.{cls.__name__}" for cls in classes)


def is_printed_exactly(value: object) -> bool:
    """Tell whether `str` shows all of a value, the same in every run."""
    return not _PRINTED_EXACTLY.isdisjoint(lineage(value))


def fields_of(value: Any) -> dict[str, object] | None:
    """Give the fields of a record, or None for another value. Fields that `==` or a dump leaves out are left out."""
    cls: Any = type(value)
    if dataclasses.is_dataclass(cls):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.compare}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if isinstance(value, dict | list | tuple):
        return None
    if hasattr(cls, "__attrs_attrs__"):
        return {field.name: getattr(value, field.name) for field in cls.__attrs_attrs__ if field.eq}
    if "pydantic.BaseModel" in lineage(value):
        declared = getattr(cls, "model_fields", {})
        return {name: item for name, item in _model_items(value) if not getattr(declared.get(name), "exclude", False)}
    if {"types.SimpleNamespace", "argparse.Namespace"} & lineage(value):
        return dict(sorted(vars(value).items()))
    return _exception_fields(value) if isinstance(value, BaseException) else None


def _model_items(model: Any) -> list[tuple[str, object]]:
    """Iterating over a pydantic model would also give what its properties have cached."""
    declared = type(model).model_fields if hasattr(model, "model_extra") else vars(model)  # pydantic 2, or else 1
    extra = getattr(model, "model_extra", None) or {}
    return [*((name, vars(model)[name]) for name in declared if name in vars(model)), *sorted(extra.items())]


def _exception_fields(error: BaseException) -> dict[str, object]:
    """The message stands for the arguments, which can be any objects. The traceback and the cause are left out."""
    fields: dict[str, object] = {"message": str(error)}
    if {"builtins.BaseExceptionGroup", "exceptiongroup.BaseExceptionGroup"} & lineage(error):
        fields["exceptions"] = list(getattr(error, "exceptions", ()))
    if notes := getattr(error, "__notes__", None):
        fields["notes"] = notes
    return fields | {name: value for name, value in sorted(vars(error).items()) if not name.startswith("_")}
