"""Dicts and sets that are searched for a symbolic number, which has no hash. It is compared with each key instead."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from trueup_onnx.capture.control_flow.joining import replace_everywhere
from trueup_onnx.capture.control_flow.session import Unjoinable, current
from trueup_onnx.model_code import is_model_code
from trueup_onnx.torch_internals import frames
from trueup_onnx.torch_internals.shapes import Symbolic


def is_symbolic(key: Any) -> bool:
    return any(map(is_symbolic, key)) if isinstance(key, tuple) else isinstance(key, Symbolic)


@dataclass(eq=False, frozen=True)
class _Hashable:
    key: Any


def _bare(stored: Any) -> Any:
    return stored.key if type(stored) is _Hashable else stored


def _missing(key: Any) -> KeyError:
    current().models_own.append(error := KeyError(key))
    return error


class SizeKeyedDict(dict[Any, Any]):
    """Takes the place of a dict that gets a symbolic key, as a cache of tables by their size does."""

    def _stored(self, key: Any) -> Any:
        for stored in super().__iter__():
            if _bare(stored) == key:
                return stored
        return _Hashable(key) if is_symbolic(key) else key

    def __contains__(self, key: Any) -> bool:
        return super().__contains__(self._stored(key))

    def __getitem__(self, key: Any) -> Any:
        if super().__contains__(stored := self._stored(key)):
            return super().__getitem__(stored)
        raise _missing(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(self._stored(key), value)

    def __delitem__(self, key: Any) -> None:
        super().__delitem__(self._stored(key))

    def get(self, key: Any, default: Any = None) -> Any:
        return super().get(self._stored(key), default)

    def setdefault(self, key: Any, default: Any = None) -> Any:
        return super().setdefault(self._stored(key), default)

    def pop(self, key: Any, *default: Any) -> Any:
        return super().pop(self._stored(key), *default)

    def __iter__(self) -> Iterator[Any]:
        return map(_bare, super().__iter__())

    def keys(self) -> Any:
        return list(self)

    def items(self) -> Any:
        return list(zip(self, self.values(), strict=True))

    def _unsupported(self, *_: Any, **__: Any) -> Any:
        current().refuse_path("a dict that has a dynamic size among its keys is copied, merged or compared")

    copy = popitem = update = __eq__ = __ne__ = __or__ = __ror__ = __ior__ = _unsupported


class Searchable:
    """Stands for a plain dict or set in one expression."""

    def __init__(self, members: Any) -> None:
        self._members = members

    def _reading(self, key: Any) -> Any:
        if not is_symbolic(key):
            return self._members
        return SizeKeyedDict(self._members) if type(self._members) is dict else list(self._members)

    def _writing(self, key: Any) -> Any:
        if not is_symbolic(key):
            return self._members
        session, successor = current(), SizeKeyedDict(self._members)
        for frame, snapshot in itertools.product(filter(is_model_code, frames.stack()), session.snapshots):
            snapshot.add_call(frame)  # so that a library's global gets its own dict back
        try:
            replace_everywhere(session, self._members, successor, "a dict that gets a dynamic size as a key")
        except Unjoinable as error:
            session.refuse_path(str(error))
        self._members = successor
        return successor

    def __contains__(self, key: Any) -> bool:
        return key in self._reading(key)

    def __getitem__(self, key: Any) -> Any:
        if key in (members := self._reading(key)):
            return members[key]
        raise _missing(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._writing(key)[key] = value

    def get(self, key: Any, default: Any = None) -> Any:
        return self._reading(key).get(key, default)

    def setdefault(self, key: Any, default: Any = None) -> Any:
        return self._writing(key).setdefault(key, default)
