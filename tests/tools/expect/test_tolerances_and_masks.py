"""Tolerances and masks."""

import dataclasses
import datetime
import decimal
import itertools
import math
import pathlib
import random
import re
import uuid

import numpy as np
import pandas as pd
import pytest
from onnx import TensorProto, helper, numpy_helper

from trueup.expect import ExpectError, ExpectMixin
from trueup.expect.actual import Actual
from trueup.expect.files.fileformat import encode


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Store a value as an accepting run does, and give a function that compares others with it."""
    numbers = itertools.count()
    monkeypatch.delenv("EXPECTTEST_ACCEPT", raising=False)
    monkeypatch.setitem(globals(), "__file__", str(tmp_path / "test.py"))
    (tmp_path / "expect").mkdir()

    def store(value, **stored_with):
        case = type(f"Case{next(numbers)}", (ExpectMixin,), {"_testMethodName": "test"})
        actual = Actual(value, stored_with.get("rtol"), stored_with.get("atol"), stored_with.get("mask", ()))
        (tmp_path / f"expect/{case.__name__}.test.expect").write_text(encode(actual.rendering), encoding="utf-8")

        def failure(other, **options):
            try:
                case().assertExpected(other, **options or stored_with)
            except ExpectError as error:
                return str(error)
            return None

        failure.text = actual.rendering.text
        return failure

    return store


def model(weight, alpha=0.1, shape=(1, -1)):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy")
    nodes = [helper.make_node("Mul", ["x", "w"], ["a"]), helper.make_node("Reshape", ["a", "s"], ["b"])]
    nodes.append(helper.make_node("LeakyRelu", ["b"], ["y"], alpha=alpha))
    stored = [numpy_helper.from_array(np.float32(weight), "w"), numpy_helper.from_array(np.int64(shape), "s")]
    return helper.make_model(helper.make_graph(nodes, "g", [x], [y], stored))


Point = dataclasses.make_dataclass("Point", ["x"])
HOLDERS = {
    "alone": lambda x: x,
    "list that wraps when the floats grow": lambda x: [x] * 9,
    "nested": lambda x: {"b": (Point(x), "two\nlines  \x7f", b"'\" "), "a": {x, 7.0}},
    "complex": lambda x: [complex(x, -x), complex(0, x)],
    "scalar": lambda x: [np.float64(x), np.longdouble(x)],
    "large array": lambda x: np.full((3, 1500), x, np.float32),
    "large complex array": lambda x: np.full(5000, x * 1j),
    "large masked array": lambda x: np.ma.array(np.full(5000, x), mask=np.arange(5000) % 2),
    "masked array": lambda x: np.ma.array([x, 1.0], mask=[False, True]),
    "object array": lambda x: np.array([x, "a", [x]], object),
    "frame": lambda x: pd.DataFrame({"a": [x, 2.0], "b": ["p  q", "r"]}),
    "weights": lambda x: model(np.full((4, 5), x)),
    "attribute": lambda x: {"model": model([1], alpha=x)},
}


@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
def test_a_tolerance_reaches_floats_anywhere(store, holder):
    failure = store(holder(0.5), rtol=1e-4)
    assert failure(holder(0.5 + 1.23456e-5)) is None
    assert "out of tolerance" in failure(holder(0.501))
    assert failure(holder(0.5 + 1.23456e-5), rtol=0)


@pytest.mark.parametrize(
    ("stored", "other"),
    [
        (1, 1.0),
        (1.0, 1),
        (100_000, 100_001),
        (1.0, 1 + 0j),
        ("1.0", "1.00001"),
        (["1.0"], ["1.00001"]),
        ([0.1, "a  b"], [0.1, "a b"]),
        ([0.1, b"a  b"], [0.1, b"a b"]),
        (decimal.Decimal("1.0"), decimal.Decimal("1.00001")),
        (datetime.timedelta(seconds=1.5), datetime.timedelta(seconds=1.50001)),
        ([1.0], [1.0, 1.0]),
        ([1.0], (1.0,)),
        (np.ones(2, np.float32), np.ones(2)),
        (math.nan, 1.0),
        (1.0, math.nan),
        (math.inf, 1e308),
        (math.inf, -math.inf),
        (1.7e308, -1.7e308),
        (complex(1.7e308, 1.7e308), 0j),
    ],
    ids=repr,
)
def test_a_tolerance_excuses_nothing_else(store, stored, other):
    assert store(stored, rtol=1e-3, atol=1e-3)(other)


@pytest.mark.parametrize("copies", [1, 1500], ids=["as text", "packed"])
def test_the_verdict_is_numpys(store, copies):
    generator = random.Random(0)
    for _ in range(150):
        dtype = generator.choice([np.float16, np.float32, np.float64])
        pool = [0, math.nan, math.inf, -1e-7, 3e4, generator.uniform(-2, 2)]
        stored = np.array(generator.choices(pool, k=3) * copies, dtype)
        other = (stored * (1 + generator.choice([0, 1e-4, 3e-2])) + generator.choice([0, 0, 1e-5, 1e-2])).astype(dtype)
        limits = {"rtol": generator.choice([0, 2e-3]), "atol": generator.choice([0, 1.1e-4])}
        close = np.allclose(other.astype(float), stored.astype(float), equal_nan=True, **limits)
        assert (store(stored, **limits)(other) is None) == close, (stored, other, limits)


def test_a_failure_names_the_worst_float(store):
    weights = np.ones((70, 80))
    failure = store({"loss": 100.0, "layers": [weights]}, rtol=1e-3)
    weights[3, 4], weights[69, 7] = 1.01, 1.5
    assert (
        "3 of 5,601 floats out of tolerance; the worst, at layers.0[69,7], was 1.0 and is 1.5 (off by 0.5, up to 0.001"
        in failure({"loss": 101.0, "layers": [weights]})
    )
    assert "at w[2]," in store(model([1, 2, 3]), atol=0.1)(model([1, 2, 4]))


@pytest.mark.parametrize("size", [5, 5000])
@pytest.mark.parametrize("odd", [math.nan, math.inf, 1e300])
def test_the_worst_float_may_be_one_that_is_not_finite(store, size, odd):
    stored, other = np.zeros(size), np.ones(size)
    other[3] = odd
    assert f"at [3], was 0.0 and is {odd}" in store(stored, rtol=0.1)(other)
    assert f"at [3], was {odd} and is 0.0" in store(other * (np.arange(size) == 3), rtol=0.1)(stored)


@pytest.mark.parametrize(
    ("stored", "other"),
    [
        ({10.0, 5.0, 7}, {9.9999999, 5.0, 7}),
        ({1e-9, -3.0, math.inf}, {-1e-9, -3.0, math.inf}),
        ({(0.0, 1.0), (1e-17, -1.0)}, {(1e-17, 1.0), (0.0, -1.0)}),
    ],
)
def test_the_items_of_a_set_may_change_places(store, stored, other):
    failure = store(stored, atol=1e-6)
    assert failure(other) is None
    assert failure(other | {0.5})


def test_keys_that_a_mask_makes_equal_are_paired_by_their_values(store):
    failure = store({"k1": 2.0, "k2": 1.0}, atol=0.1, mask=re.compile(r"\d"))
    assert failure({"k3": 2.01, "k4": 1.0}) is None
    assert failure({"k3": 1.0, "k4": 1.0})


def test_only_a_file_with_packed_arrays_has_version_2(project):
    project.write("""
        import numpy
        X = 1.0
        def test_large(expect): expect({"b": numpy.full(5000, X), "a": numpy.arange(5000.0)}, rtol=0.01)
        def test_small(expect): expect(numpy.full(50, X), rtol=0.01)
    """)
    large, small = project.accept().values()
    assert large.startswith(b"# trueup-expect 2 data\n")
    assert small.startswith(b"# trueup-expect 1 array\n")
    path = project.path("test_a--test_large.expect")
    path.write_bytes(large.replace(b"\n", b"\r\n"))
    project.edit("X = 1.0", "X = 1.001")
    assert project.pytest() == 0
    path.write_bytes(large[:-100])
    assert project.pytest() == 1
    path.write_bytes(large)
    project.edit("X = 1.001", "X = 2.0")
    assert project.pytest("-k", "large") == 1
    assert "at b[0], was 1.0 and is 2.0" in project.output
    assert "# floats" not in project.output


@pytest.mark.parametrize("special", [math.nan, math.inf, complex(1.7e308, 1.7e308)])
def test_an_extreme_element_of_a_large_array_matches_only_itself(store, special):
    failure = store(np.r_[special, np.ones(5000)], rtol=1e-3)
    assert failure(np.r_[special, np.full(5000, 1.0001)]) is None
    assert "1 of 5,001 floats" in failure(np.r_[type(special)(0), np.ones(5000)])


def test_stored_data_that_does_not_fit_its_digest_is_not_trusted(store, tmp_path):
    failure = store(np.zeros(5000), atol=1e-3)
    store(np.ones(5000), atol=1e-3)
    zeros, ones = (tmp_path / f"expect/Case{n}.test.expect" for n in range(2))
    zeros.write_text("\n".join(zeros.read_text().split("\n")[:3] + ones.read_text().split("\n")[3:]))
    assert "is damaged or missing" in failure(np.ones(5000))


def test_a_tolerance_can_be_added_to_a_stored_value_unless_that_is_a_digest(store):
    assert store([0.1] * 14)([0.1 + 1e-9] * 14, atol=1e-6) is None
    assert "only a digest" in store(np.ones(5000))(np.ones(5000), atol=1e-6)


def test_accepting_leaves_files_and_literals_alone_within_tolerance(project):
    text = "X = 0.5\ndef test_a(expect):\n  expect([X], rtol=0.01)\n  expect.inline([X], '', rtol=0.01)\n"
    project.write(text)
    files = project.accept()
    project.edit("X = 0.5", "X = 0.501")
    assert project.accept() == files
    assert '"""[0.5]  # list"""' in (project.root / "test_a.py").read_text()
    project.edit("X = 0.501", "X = 0.6")
    assert project.accept() != files
    assert '"""[0.6]  # list"""' in (project.root / "test_a.py").read_text()


@pytest.mark.parametrize("limits", [{"rtol": -1}, {"atol": math.nan}, {"atol": math.inf}, {"rtol": "1e-3"}])
def test_a_senseless_tolerance_is_refused(store, limits):
    with pytest.raises(ValueError, match="finite number"):
        store(1.0, **limits)


@pytest.mark.parametrize(
    ("value", "mask", "text"),
    [
        ({"id": uuid.uuid4(), "n": 1}, "id", '{ "id": <UUID>, "n": 1, }'),
        ([Point(0.5), Point(object())], ["*.x"], "[ Point( x=<float>, ), Point( x=<object>, ), ]"),
        ([1, 2], ["1"], "[1, <int>]"),
        ({"at": 1, "a": [{"made_at": 2}]}, ["**.*at"], '{ "a": [ { "made_at": <int>, }, ], "at": <int>, }'),
        ({"fc.0.weight": np.ones((2, 3))}, ["fc.*.weight"], '{ "fc.0.weight": <float64[2,3]>, }'),
        ("took 0.25 s", re.compile(r"[\d.]+"), "took <str> s"),
        ("took 0.25 s, 3 tries", re.compile(r"took (?P<seconds>\S+) s"), "took <seconds> s, 3 tries"),
        ({"k7": pathlib.PurePath("t/9/a")}, [re.compile(r"\d")], '{ "k<str>": Path("t/<str>/a"), }'),
        (KeyError("0x7f"), [re.compile(r"0x\w+")], "KeyError(\"'<str>'\")"),
        (pd.DataFrame({"t": [0.1]}), ["t"], "DataFrame[1,1] (index) | t int64 | float64 0 | <float64>"),
    ],
)
def test_a_mask_leaves_a_placeholder(store, value, mask, text):
    assert " ".join(store(value, mask=mask).text.split()) == text


def test_a_masked_part_may_change_its_value_but_not_its_type(store):
    failure = store({"id": 1, "x": 0.5}, mask=["id"], rtol=0.1)
    assert failure({"id": 2, "x": 0.51}) is None
    assert failure({"id": None, "x": 0.5})


@pytest.mark.parametrize(
    ("value", "mask"),
    [({"a": {"id": 1}}, "id"), ({"a": []}, "a.*"), ("id", "id"), ("a", re.compile(r"\d*")), ([7], re.compile("7"))],
)
def test_a_mask_that_matches_nothing_is_an_error(store, value, mask):
    with pytest.raises(ValueError, match="matches nothing"):
        store(value, mask=[mask])


@pytest.mark.parametrize(
    ("operator", "name", "shape", "is_hidden"),
    [
        ("Mul", "logit_scale", (), True),
        ("Mul", "val_3", (), False),
        ("Mul", "val_3", (2,), True),
        ("Pow", "two", (), False),
        ("Resize", "scales", (4,), False),
        ("QuantizeLinear", "val_3", (), True),
    ],
)
def test_masked_weights_leave_the_constants_of_the_code(store, operator, name, shape, is_hidden):
    def with_constant(number):
        result = model([1, 2])
        result.graph.node.append(helper.make_node(operator, ["y", name], ["z"]))
        result.graph.initializer.append(numpy_helper.from_array(np.full(shape, number, np.float32), name))
        return result

    assert (store(with_constant(2), mask="weights")(with_constant(3)) is None) == is_hidden


def test_masked_weights_leave_the_graph_and_the_shapes(store):
    failure = store(model(np.ones((4, 5))), mask=["weights"])
    assert "$Mul#1.1 = <float[4,5]>" in failure.text
    assert failure(model(np.zeros((4, 5)))) is None
    assert failure(model(np.ones((5, 4))))
    assert failure(model(np.ones((4, 5)), alpha=0.2))
    assert failure(model(np.ones((4, 5)), shape=(-1, 1)))
