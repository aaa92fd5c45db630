"""Serializers, the file format and file names."""

import collections
import dataclasses
import enum
import re
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trueup.expect import register_serializer
from trueup.expect.files import fileformat, names
from trueup.expect.files.fileformat import Rendering
from trueup.expect.serialize.values import serialize

awkward_text = st.lists(st.sampled_from([*"a \t\r\n\\n\0\ufeff\udc80\x85", r"\x20", r"\n"]), max_size=5).map("".join)
data = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from([0.0, -0.0, 1.0]) | awkward_text,
    lambda inner: st.lists(inner, max_size=2) | st.tuples(inner) | st.dictionaries(awkward_text, inner, max_size=1),
    max_leaves=4,
)


def content(value):
    return fileformat.encode(serialize(value))


@given(st.lists(data, min_size=10, max_size=20, unique_by=ascii))
def test_different_values_have_different_files(values):
    assert len(set(map(content, values))) == len(values)


@given(awkward_text | st.text())
def test_text_can_be_recovered_from_its_file_and_fixers_leave_that_alone(text):
    written = fileformat.encode(Rendering("text", text))
    assert b"".join(line.rstrip() + b"\n" for line in written.encode().rstrip().splitlines()) == written.encode()
    header, _, body = fileformat.decode(written.replace("\n", "\r\n").encode()).partition("\n")
    if "no-final-newline" in header:
        body = body.removesuffix("\n")
    if "escaped" in header:
        body = re.sub(r"\\(x..|u....|.)", lambda match: match[0].encode().decode("unicode_escape"), body)
    assert body == text


@given(st.lists(st.tuples(*[st.text("aA_-./:[]~+é", max_size=3) | st.text(min_size=70)] * 3), unique=True))
def test_names_are_distinct_portable_and_bounded(tests):
    stems = [names.fixture_stem("test_m.py", f"test{function}", id_) for function, id_, _ in tests]
    files = [names.fixture_file(stem, name) for stem, (*_, name) in zip(stems, tests, strict=True)]
    assert len({name.casefold() for name in files}) == len(tests)
    assert [names.parse_fixture_file(name).stem for name in files] == stems
    files += [names.mixin_file(Path("absent"), f"Aux.test{method}", subname) for method, subname, _ in tests]
    for name in files:
        assert len(name.encode()) <= names.LONGEST
        assert not re.search(r'[<>:"/\\|?*\x00-\x1f]|^aux\.', name, re.IGNORECASE)


def test_data_has_an_item_to_a_line(expect):
    colour = enum.Enum("Colour", "RED")
    point = dataclasses.make_dataclass("Point", ["x", "y"])
    expect(
        {
            "scalars": [None, True, 1, 1.0, float("nan"), b"\0", colour.RED, PureWindowsPath("a\\b")],
            "text": "two\nlines",
            "record": point(1, {3, 2}),
            "named": collections.namedtuple("Pair", "a b")((), {}),
            "array": np.arange(20, dtype=np.float32).reshape(2, 1, 10) / 10,
            1: np.float16(0.1),
        }
    )


def test_only_an_ordered_dict_has_an_order():
    assert content({"a": 1, "b": 2}) == content({"b": 2, "a": 1})
    assert content(collections.OrderedDict(a=1, b=2)) != content(collections.OrderedDict(b=2, a=1))


@pytest.mark.parametrize("size", [2, 100, 5000])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.longdouble])
def test_the_least_change_to_an_array_shows(size, dtype):
    array = np.linspace(0, 1, size, dtype=dtype)
    nudged = array.copy()
    nudged[-1] = np.nextafter(nudged[-1], dtype(2))
    assert len({content(each) for each in (array, nudged, array.reshape(2, -1), array.astype(np.complex128))}) == 4
    assert content(array) == content(array[::-1].copy()[::-1])


def test_empty_arrays_show_their_shape():
    assert serialize(np.zeros((0, 3), np.int8)).text == "int8[0,3]\n"
    assert serialize(np.zeros((3, 0), np.int8)).text == "int8[3,0]\n"


@pytest.mark.parametrize("size", [0, 100, 100_000])
def test_bytes_differ_from_text_and_from_each_other(size):
    assert len({content(each) for each in ("a" * size, b"a" * size, b"a" * size + b"\n", b"a" * size + b"\r\n")}) == 4


def test_a_registered_serializer_serves_subclasses_and_nested_values():
    class Shape:
        pass

    class Square(Shape):
        pass

    with pytest.raises(TypeError, match=r"register_serializer\(Square"):
        serialize([Square()])
    register_serializer(Shape, lambda shape: type(shape).__name__)
    assert serialize(Square()) == serialize("Square")
    assert serialize([Square()]).text == '["Square"]\n'


def test_a_cyclic_value_is_refused():
    cycle = []
    cycle.append({"again": cycle})
    with pytest.raises(ValueError, match="contains itself"):
        serialize(cycle)


def test_combined_flags_read_the_same_on_every_python():
    access = enum.Flag("Access", "READ WRITE")
    assert serialize([access.READ, access.READ | access.WRITE]).text == "[Access.READ, Access(3)]\n"
