"""`assertRaises` clears the frames of a traceback, and `pytest.raises` keeps them."""

import pytest

from tests.tools.asserts.helpers import fix, suite

LIBRARY = """
import traceback

freed = []

class Resource:
    def __del__(self):
        freed.append(1)

def fail():
    resource = Resource()
    int("x")

def fail_in_a_cycle():
    try:
        fail()
    except ValueError as caught:
        error = caught
        raise error

def rows():
    try:
        yield "x"
    finally:
        freed.append(1)

def fail_halfway():
    reader = rows()
    int(next(reader))

def results():
    for text in ("x", "1"):
        try:
            yield int(text)
        except ValueError as error:
            yield error

def parse(buffer):
    view = memoryview(buffer)
    int("x")

def describe(error):
    return traceback.format_exception(error)

def unwrap(result):
    if isinstance(result, Exception):
        raise result
"""
SPELLINGS = {"pytest": "self.assertRaises", "unittest": "pytest.raises"}


@pytest.mark.parametrize("style", SPELLINGS)
@pytest.mark.parametrize(
    ("body", "stays"),
    [
        ("with RAISES(ValueError) as caught:\n    fail()\nprint(freed[0])", True),
        ("with RAISES(ValueError) as caught:\n    fail_halfway()\nprint(freed[0])", True),
        ("with RAISES(ValueError):\n    fail_in_a_cycle()\nprint(freed[0])", True),
        ("RAISES(ValueError, fail_in_a_cycle)\nprint(freed[0])", True),
        ("items = results()\nwith RAISES(ValueError):\n    unwrap(next(items))\nnext(items)", True),
        ("buffer = bytearray()\nwith RAISES(ValueError) as caught:\n    parse(buffer)\nbuffer.append(1)", True),
        ("with RAISES(ValueError) as caught:\n    int('x')\n[line] = describe(caught.ERROR)", True),
        ("error = KeyError()\nRAISES(KeyError, unwrap, error)\nerror.__traceback__.tb_next", True),
        ("with RAISES(ValueError):\n    fail()\nprint(freed[0])", False),
        ("with RAISES(ValueError) as caught:\n    int('x')\nprint(freed)", False),
        ("with RAISES(ValueError):\n    fail_in_a_cycle()", False),
    ],
)
def test_a_check_stays_where_the_test_can_tell(scratch, style, body, stays):
    body = body.replace("ERROR", "exception" if style == "pytest" else "value")
    text = suite(body.replace("RAISES", SPELLINGS[style]), f"import pytest\n{LIBRARY}")
    assert (fix(scratch, text, "--to", style)[0] == text) == stays


def test_a_list_of_names_is_no_finalizer(scratch):
    head = "UNSUPPORTED = {'__del__'}\ndef check(error):\n    print(UNSUPPORTED)\n    raise error"
    text = suite("self.assertRaises(KeyError, check, KeyError())\nprint()", head)
    assert "pytest.raises" in fix(scratch, text, "--to", "pytest")[0]


def test_the_code_under_test_may_be_in_another_file(scratch):
    scratch.write("library.py", LIBRARY)
    text = suite("self.assertRaises(ValueError, library.fail_in_a_cycle)\nprint(library.freed[0])", "import library")
    fixed, report = fix(scratch, text, "--to", "pytest", run=False)
    assert fixed == text
    assert "objects are freed" in report
