"""The types of the standard library and of common packages."""

import argparse
import array
import collections
import datetime
import functools
import http.cookies
import ipaddress
import json
import re
import subprocess
import sys
import types
from unittest import mock

import attrs
import numpy as np
import pandas as pd
import pydantic
import pytest

from trueup.expect.serialize.values import serialize


@attrs.define
class Point:
    x: int
    cache: object = attrs.field(eq=False, factory=object)


class User(pydantic.BaseModel, extra="allow"):
    name: str
    site: pydantic.HttpUrl
    token: str = pydantic.Field("private", exclude=True)

    @pydantic.computed_field
    def size(self) -> int:
        return len(self.name)

    @functools.cached_property
    def initial(self):
        return self.name[0]


class RefusedError(Exception):
    def __init__(self, code):
        super().__init__("refused")
        self.code = code


def test_records_and_small_types(expect):
    user = User(name="Ada", site="https://example.invalid", z=1, b=2)
    assert user.initial
    expect(
        [
            Point(1),
            user,
            types.SimpleNamespace(b=1, a=2),
            argparse.Namespace(fix=True),
            [ValueError("no"), FileNotFoundError(2, "gone", "a.txt"), RefusedError(3)],
            [collections.deque([1, 2]), collections.UserList([1]), array.array("i", [1]), {1: 2}.values()],
            [range(3), ..., int, re.compile("a+"), collections.UserString("text")],
            [ipaddress.ip_network("10.0.0.0/8"), datetime.timezone.utc],
        ]
    )


def test_a_frame_reads_as_a_table(expect):
    frame = pd.DataFrame(
        {
            "item": pd.array(["tea", None], "string"),
            "unit price": np.float32([2.1, np.nan]),
            "sold": pd.to_datetime(["2020-01-02", None]).as_unit("s"),
            "count": pd.array([1, None], "Int64"),
        },
        index=pd.MultiIndex.from_tuples([(1, 10), (2, 20)], names=["shop", None]),
    )
    expect({"frame": frame, "series": pd.Series([True], index=[5]), "empty": frame.iloc[:0, :1]})


def test_frames_that_differ_in_any_way_have_different_text():
    frame = pd.DataFrame({"a": [1, 2], "b": [3, 4]})
    variants = [
        frame,
        frame[::-1],
        frame[["b", "a"]],
        frame.astype("int32"),
        frame.astype("category"),
        frame.astype(pd.CategoricalDtype([1, 2, 3, 4])),
        frame.astype(pd.CategoricalDtype([1, 2, 3, 4], ordered=True)),
        frame.astype(pd.CategoricalDtype([4, 3, 2, 1], ordered=True)),
        frame.astype(object),
        frame.astype(str).astype(object),
        frame.set_index("a"),
        frame.rename_axis("row"),
        frame.rename_axis(columns="column"),
        frame.set_axis([0, 1], axis=1),
        frame.set_axis(["0", "1"], axis=1),
        frame.set_axis(["a", "a"], axis=1),
        frame[["a"]],
        frame["a"],
        frame["a"].rename(None),
    ]
    assert len({serialize(variant) for variant in variants}) == len(variants)


class SlottedError(Exception):
    __slots__ = ("code",)

    def __init__(self, code):
        super().__init__("refused")
        self.code = code


class QuietError(Exception):
    def __str__(self):
        return "it failed"


@pytest.mark.parametrize(
    "make",
    [SlottedError, QuietError, lambda n: ImportError("x", name=str(n)), lambda n: SyntaxError("x", ("f", 1, n, "abc"))],
)
def test_exceptions_with_one_message_are_told_apart(make):
    assert serialize(make(1)) != serialize(make(2))


def test_a_number_is_not_taken_for_a_message():
    assert serialize([OSError(404), OSError("404")]).text == '[OSError(404), OSError("404")]\n'


def test_exceptions_as_they_are_really_raised_can_be_written():
    calls = [lambda: object().absent, lambda: json.loads("{"), b"\xff".decode, lambda: User(), lambda: sys.exit(2)]
    for call in calls:
        with pytest.raises(BaseException) as caught:
            call()
        assert serialize(caught.value).text.startswith(caught.type.__name__)


def test_a_secret_is_neither_stored_nor_passed_over():
    with pytest.raises(TypeError, match="mask it"):
        serialize([pydantic.SecretStr("a")])


def test_an_unknown_type_is_named_with_its_place():
    with pytest.raises(TypeError, match=r"builtins\.object \(at rows\.0\.x\)"):
        serialize({"rows": [Point(object())]})


def test_no_library_is_imported_for_a_value_that_does_not_use_it():
    script = "import sys; from trueup.expect.serialize.values import serialize\n"
    script += "serialize({1: [KeyError()]}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"attr", "attrs", "pydantic", "pandas", "numpy", "onnx", "libcst"}.intersection(loaded)


class MultiDict(dict):
    def items(self):
        return [(key, values[0]) for key, values in super().items()]

    def getlist(self, key):
        return self[key]


@pytest.mark.parametrize(
    "make",
    [
        lambda n: MultiDict(tag=[0, n]),
        lambda n: http.cookies.SimpleCookie(f"visit={n}"),
        lambda n: pd.Index([0], name=n),
        lambda n: pd.MultiIndex.from_tuples([(0, 0)], names=["a", n]),
        lambda n: pd.Categorical([0], [0, n]),
        lambda n: [mock.call(0, key=n), mock.call.close()],
    ],
)
def test_a_change_that_the_items_hide_is_seen(make):
    assert serialize(make(1)) == serialize(make(1)) != serialize(make(2))


@pytest.mark.parametrize("lookup", [dict.get, dict.__getitem__, lambda self, key: self.setdefault(key, {})])
def test_a_mapping_whose_keys_are_attributes_is_a_mapping_and_stays_as_it_is(lookup):
    settings = type("Settings", (dict,), {"__getattr__": lookup})(depth=3)
    assert serialize(settings) == serialize({"depth": 3})
    assert settings == {"depth": 3}
