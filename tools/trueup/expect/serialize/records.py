"""Recognize the types of the standard library and of other packages, without importing those."""

from __future__ import annotations

import dataclasses
from functools import lru_cache
from types import MemberDescriptorType
from typing import Any

_PRINTED_EXACTLY = {
    *("decimal.Decimal", "fractions.Fraction", "uuid.UUID", "datetime.timezone", "zoneinfo.ZoneInfo"),
    *("ipaddress._IPAddressBase", "numpy.dtype", "torch.dtype", "torch.device", "pandas.Period", "pandas.Interval"),
    *("pydantic.AnyUrl", "pydantic_core.Url"),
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
    names: Any = getattr(value, "_fields", None) if isinstance(value, tuple) else None
    if type(names) in (tuple, list):  # `mock.call` answers with another call
        return dict(zip(names, value, strict=True))
    if "http.Morsel" in lineage(value):  # as a mapping, a cookie has only its flags
        return {"key": value.key, "value": value.value} | {name: flag for name, flag in value.items() if flag != ""}
    if isinstance(value, dict | list | tuple):
        return None
    if hasattr(cls, "__attrs_attrs__"):
        return {field.name: getattr(value, field.name) for field in cls.__attrs_attrs__ if field.eq}
    if "pydantic.BaseModel" in lineage(value):
        return _model_fields(value)
    if {"types.SimpleNamespace", "argparse.Namespace"} & lineage(value):
        return dict(sorted(vars(value).items()))
    return _exception_fields(value) if isinstance(value, BaseException) else None


def items_of(mapping: Any) -> list[tuple[object, object]]:
    """Give the items of a mapping. Where a multi-dict, such as a URL's query, shows one of several values, list all."""
    values_of = getattr(type(mapping), "getlist", None) or getattr(type(mapping), "get_list", None)
    if not values_of:
        return list(mapping.items())
    listed = ((key, item, list(values_of(mapping, key))) for key, item in mapping.items())
    return [(key, values if len(values) > 1 and item in values else item) for key, item, values in listed]


def _model_fields(model: Any) -> dict[str, object]:
    """What a dump has, but with the values as they are, so that masks and serializers see their types."""
    if not hasattr(model, "model_extra"):  # pydantic 1
        return dict(model)
    declared = [name for name, field in type(model).model_fields.items() if not field.exclude and name in vars(model)]
    fields = {name: getattr(model, name) for name in (*declared, *type(model).model_computed_fields)}
    return fields | dict(sorted((model.model_extra or {}).items()))


def _exception_fields(error: BaseException) -> dict[str, object]:
    """The traceback and the cause are left out, and so is whatever only repeats the message."""
    message = str(error)
    is_number = len(error.args) == 1 and isinstance(error.args[0], int | float) and str(error.args[0]) == message
    fields: dict[str, object] = {"message": error.args[0] if is_number else message}  # 404 is not "404"
    # These hold the attributes of built-in exceptions, such as `ImportError.name`, and those in `__slots__`.
    slots = [
        name for cls in type(error).__mro__ for name, each in vars(cls).items() if type(each) is MemberDescriptorType
    ]
    if isinstance(error, AttributeError):
        slots.remove("obj")  # the object that lacked the attribute, which can be anything
    given = {name: getattr(error, name, None) for name in slots}
    attributes = {name: value for name, value in given.items() if value is not None and value is not message}
    # Built-in exceptions show their arguments in the message or as attributes.
    has_own_message = any("__str__" in vars(cls) and cls.__module__ != "builtins" for cls in type(error).__mro__)
    if has_own_message and any(argument is not message for argument in error.args):
        fields["args"] = error.args
    if notes := getattr(error, "__notes__", None):
        fields["notes"] = notes
    return fields | {name: value for name, value in sorted((attributes | vars(error)).items()) if name[0] != "_"}
