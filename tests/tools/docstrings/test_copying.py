"""A missing entry is copied from where the argument goes."""

import textwrap

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.tools.docstrings.test_fixes import fixed

STYLES = {
    "google": ("Args:\n", "    {0} (int): {1}"),
    "bullets": ("Args:\n", "  - `{0}` (int): {1}"),
    "numpy": ("Parameters\n----------\n", "{0} : int\n    {1}"),
    "sphinx": ("", ":param int {0}: {1}"),
    "type fields": ("", ":param {0}: {1}\n:type {0}: int"),
    "epydoc": ("", "@param {0}: {1}\n@type {0}: int"),
}
NAMES = ["zulu", "alpha", "mike", "bravo"]


def function(header, entries, body, style="google"):
    heading, entry = STYLES[style]
    listed = "\n".join(entry.format(*item) for item in entries.items())
    return f"def {header}:\n" + textwrap.indent(f'"""Do it.\n\n{heading}{listed}\n"""\n{body}\n', "    ")


@settings(max_examples=50, suppress_health_check=list(HealthCheck))
@given(
    styles=st.tuples(*[st.sampled_from(list(STYLES))] * 2),
    documented=st.sets(st.sampled_from(NAMES), min_size=1),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_entries_take_the_style_and_order_of_their_new_place(scratch, styles, documented, newline):
    names, entries = ", ".join(NAMES), {name: f"The {name.upper()} in C:\\\\é." for name in NAMES}
    scratch.write("net.py", function(f"send({names})", entries, "pass", styles[0]).encode())

    def caller(listed):
        code = function(
            f"f({names})", {name: entries[name] for name in NAMES if name in listed}, f"send({names})", styles[1]
        )
        return f"from net import send\n{code}".replace("\n", newline)

    assert fixed(scratch, caller(documented)) == caller(documented)
    assert fixed(scratch, caller(documented), "--unsafe-fixes") == caller(NAMES)


@pytest.mark.parametrize(
    ("body", "description", "is_copied"),
    [
        ("send(url, wait)", "Seconds.", True),
        ("url.wait = wait\nsend(url, wait=wait)", "Seconds.", True),
        ("relay(url, wait=wait)", "Seconds.", True),
        ("assert wait > 0\nLOG.debug('%s', wait)\nsend(url, wait)", "Seconds.", True),
        ("if wait < 0: raise ValueError\nsend(url, wait, *rest)", "Seconds.", True),
        ("start(functools.partial(send, wait=wait))", "Seconds.", True),
        ("send(url, wait)", "Seconds. Ignored for files.", True),
        ("sleep(wait)\nreturn send(url, wait)", "Ignored.", False),
        ("if wait is not None: raise TypeError\nreturn send(url, wait)", "Seconds.", False),
        ("send(url, wait)", "Seconds (see notes).", False),
        ("hasty(url, wait=wait)", "Seconds.", False),
        ("send(url, wait)", "Seconds.  # noqa: DAR103", False),
        ("if isinstance(wait, str): return other()\nreturn send(url, wait)", "Seconds.", False),
        ("send(url, wait)", "Seconds, as `the guide`_ explains.", False),
        ("return send(url, retry_after=wait)", "Seconds.", False),
        ("send(url, wait * 60)", "Seconds.", False),
        ("wait *= 60\nsend(url, wait)", "Seconds.", False),
        ("sleep(wait * 2)\nsend(url, wait)", "Seconds.", False),
        ("if wait: raise TypeError\nreturn send(url, wait)", "Seconds.", False),
        ("send(*url, wait)", "Seconds.", False),
        ("send(url, wait)", "Seconds. Defaults to 5.", False),
        ("send(url, wait)", "Seconds, unless `retry_after` is set.", False),
        ("send(url, wait)", "See the Notes below.", False),
        ("send(url, wait)", "TODO", False),
        ("send(url, wait)", "", False),
    ],
)
def test_only_an_entry_that_holds_is_copied(scratch, body, description, is_copied):
    send = function("send(url, wait=5, retry_after=0)", {"wait": description}, "pass")
    relay = "def relay(*args, **options): return send(*args, **options)\n"
    hasty = "def hasty(url, **options):\n    options['wait'] /= 1000\n    return send(url, **options)\n"
    scratch.write("net.py", send + relay + hasty)
    code = "import functools\nfrom net import *\n" + function("f(url, wait=9)", {"url": "Where."}, body)
    assert (f"wait (int): {description}" in fixed(scratch, code, "--unsafe-fixes")) is is_copied


def test_the_history_of_the_other_function_is_left_out(scratch):
    history = "\n\n        .. versionchanged:: 2.0\n            Was minutes.\n\n        .. versionadded:: 1.0"
    send = function("send(url, wait)", {"url": "Where.", "wait": f"Seconds.{history}"}, "pass")

    def caller(**entries):
        return send + function("f(url, wait)", {"url": "Where.", **entries}, "send(url, wait)")

    assert fixed(scratch, caller(), "--unsafe-fixes") == caller(wait="Seconds.")


def test_a_misplaced_type_is_not_copied_as_description(scratch):
    send = 'def send(url, wait):\n    """Args:\n        wait: (float): Seconds.\n    """\n'
    code = send + function("f(url, wait)", {"url": "Where."}, "send(url, wait)")
    assert "wait (float): Seconds." in fixed(scratch, code, "--unsafe-fixes")


def test_an_argument_may_have_another_name_where_the_result_comes_from(scratch):
    send = function("send(url, timeout)", {"url": "Where.", "timeout": "Seconds."}, "pass")
    code = send + function("f(url, wait)", {"url": "Where."}, "return send(url, wait)")
    assert "wait (int): Seconds." in fixed(scratch, code, "--unsafe-fixes")


@pytest.mark.parametrize(
    ("method", "body", "is_copied"),
    [
        ("draw", "pass", True),
        ("draw", "plot(x, size)", True),
        ("draw", "plot(x)", False),
        ("__init__", "super().__init__(x, size)", True),
        ("__init__", "pass", False),
    ],
)
def test_entries_come_from_base_classes(scratch, method, body, is_copied):
    base = function(f"{method}(self, x, size)", {"x": "Across.", "size": "In points."}, "pass")
    derived = function(f"{method}(self, x, size)", {"x": "Across."}, body)
    code = f"class A:\n{textwrap.indent(base, '    ')}class B(A):\n{textwrap.indent(derived, '    ')}"
    assert fixed(scratch, code, "--unsafe-fixes").count("In points.") == 1 + is_copied


@pytest.mark.parametrize(
    ("member", "is_copied"),
    [
        ("def __init__(self): self.client = Client()", True),
        ("def __init__(self, client: 'Client | None'): self.client = client", True),
        ("client: Client", True),
        ("def __init__(self, client): self.client = client", False),
        ("def __init__(self): self.client = Client()\ndef swap(self, other): self.client = other", False),
    ],
)
def test_entries_come_from_the_class_of_an_attribute(scratch, member, is_copied):
    send = function("send(self, url, wait)", {"url": "Where.", "wait": "Seconds."}, "pass")
    ping = function("ping(self, url, wait)", {"url": "Where."}, "self.client.send(url, wait)")
    code = f"class Client:\n{textwrap.indent(send, '    ')}class App:\n{textwrap.indent(ping + member, '    ')}\n"
    assert fixed(scratch, code, "--unsafe-fixes").count("Seconds.") == 1 + is_copied


@pytest.mark.parametrize("listed", ["Attributes:\n        wait (int): Seconds.", ":ivar int wait: Seconds."])
@pytest.mark.parametrize(("value", "is_copied"), [("wait", True), ("wait * 60", False)])
def test_entries_come_from_the_attribute_that_keeps_the_argument(scratch, listed, value, is_copied):
    init = function("__init__(self, url, wait)", {"url": "Where."}, f"self.wait = {value}")
    code = f'class C:\n    """A client.\n\n    {listed}\n    """\n{textwrap.indent(init, "    ")}'
    assert fixed(scratch, code, "--unsafe-fixes").count("Seconds.") == 1 + is_copied


def test_nothing_is_copied_while_a_stale_entry_may_be_the_missing_one(scratch):
    send = function("send(url, verbose)", {"url": "Where.", "verbose": "Whether to talk."}, "pass")
    code = send + function(
        "f(url, verbose=False)", {"url": "Where.", "quiet": "Whether to hush."}, "send(url, verbose)"
    )
    assert fixed(scratch, code, "--unsafe-fixes") == code


@pytest.mark.parametrize(("other", "is_copied"), [("waits", False), ("wait_time", False), ("proxy", True)])
def test_nothing_is_copied_beside_a_keyword_that_may_be_the_missing_argument(scratch, other, is_copied):
    send = function("send(url, wait, **options)", {"wait": "Seconds."}, "pass")
    code = send + function("f(url, wait, **options)", {"url": "Where.", other: "More."}, "send(url, wait, **options)")
    assert fixed(scratch, code, "--unsafe-fixes").count("Seconds.") == 1 + is_copied


def test_nothing_is_copied_for_an_argument_that_misses_its_namesake(scratch):
    send = function("send(url, proxy=None, wait=None)", {"proxy": "A host.", "wait": "Seconds."}, "pass")
    code = send + function("f(url, wait=None)", {"url": "Where."}, "return send(url, wait)")
    assert fixed(scratch, code, "--unsafe-fixes") == code
