"""The rules of `trueup docstrings`."""

from trueup.diagnostics import Example, rule


@rule(
    "TD001",
    "stale-argument",
    summary="A docstring lists an argument that no caller can pass",
    description="""
        Readers who follow the docstring get a TypeError. Nothing is reported where the name may be accepted: by
        `**kwargs`, by `*args`, or by a base class or decorator that trueup cannot see into.

        `--fix` renames an entry that differs from an undocumented argument only in spelling: a typo, letter case, a
        plural or separators. `--unsafe-fixes` also makes renames that are only likely. It deletes a stale entry if
        every argument is documented, and no wrapper in the project may take it.
        """,
    message="`{name}` is documented, but `{owner}` takes no such argument",
    help="rename or delete the entry",
    examples=[
        Example(
            bad='''
                def fill(shape, color):
                    """Paint a shape.

                    Args:
                        shape: What to paint.
                        colour: The ink to use.
                    """
                ''',
            good='''
                def fill(shape, color):
                    """Paint a shape.

                    Args:
                        shape: What to paint.
                        color: The ink to use.
                    """
                ''',
            fixed=True,
        ),
    ],
)
def stale_argument(*, name: str, owner: str) -> None: ...


@rule(
    "TD002",
    "duplicate-argument",
    summary="A docstring lists an argument twice",
    description="""
        One of the two is usually a copied line that was meant for another argument. `--unsafe-fixes` deletes an exact
        copy if every argument is documented.
        """,
    message="`{name}` is documented more than once",
    help="merge the entries, or rename one of them",
    examples=[
        Example(
            bad='''
                def move(x, y):
                    """Move the pen.

                    :param x: Distance across.
                    :param x: Distance down.
                    """
                ''',
            good='''
                def move(x, y):
                    """Move the pen.

                    :param x: Distance across.
                    :param y: Distance down.
                    """
                ''',
        ),
    ],
)
def duplicate_argument(*, name: str) -> None: ...


@rule(
    "TD003",
    "missing-argument",
    summary="A docstring lists some arguments and leaves one out",
    description="""
        A list of arguments reads as complete. A docstring that lists none is not reported. Nor are `self`, `*args`,
        `**kwargs`, names that start with an underscore, inherited dataclass fields, fields that are described where
        they are declared, arguments that a decorator fills in, or a docstring that refers elsewhere for the rest.
        """,
    message="`{name}` is an argument of `{owner}`, but is not documented",
    help="add an entry for it",
    examples=[
        Example(
            bad='''
                def fetch(url, timeout=10):
                    """Download a page.

                    Args:
                        url: Its address.
                    """
                ''',
            good='''
                def fetch(url, timeout=10):
                    """Download a page.

                    Args:
                        url: Its address.
                        timeout: Seconds to wait.
                    """
                ''',
        ),
    ],
)
def missing_argument(*, name: str, owner: str) -> None: ...


@rule(
    "TD004",
    "argument-order",
    summary="A docstring lists arguments in another order than the signature",
    description="""
        Readers take the order of the list for the order of a positional call. Each section is compared on its own.
        `--fix` moves whole entries, with their type fields, unless one refers to another by its place.
        """,
    message="`{name}` is documented before `{other}`, but comes after it in the signature",
    help="reorder the entries",
    default=False,
    examples=[
        Example(
            bad='''
                def clip(low, high):
                    """Limit the values.

                    Parameters
                    ----------
                    high : float
                        The largest value.
                    low : float
                        The smallest value.
                    """
                ''',
            good='''
                def clip(low, high):
                    """Limit the values.

                    Parameters
                    ----------
                    low : float
                        The smallest value.
                    high : float
                        The largest value.
                    """
                ''',
            fixed=True,
        ),
    ],
)
def argument_order(*, name: str, other: str) -> None: ...


@rule(
    "TD005",
    "type-mismatch",
    summary="A documented type contradicts the annotation",
    description="""
        Types are compared by meaning: `list of int`, `List[int]` and `Sequence[int] | None` all agree. Built-in types,
        containers and the project's own classes are compared, and any other wording is let pass. There is no fix,
        since either side may be the wrong one.
        """,
    message="`{name}` is documented as `{documented}`, but annotated as `{annotation}`",
    help="correct the docstring or the annotation",
    default=False,
    examples=[
        Example(
            bad='''
                def wait(seconds: float):
                    """Sleep.

                    Args:
                        seconds (str): For how long.
                    """
                ''',
            good='''
                def wait(seconds: float):
                    """Sleep.

                    Args:
                        seconds (float): For how long.
                    """
                ''',
        ),
    ],
)
def type_mismatch(*, name: str, documented: str, annotation: str) -> None: ...


@rule(
    "TD006",
    "default-mismatch",
    summary="A documented default is not the real one",
    description="""
        Reads `Default: X`, `Defaults to X`, `default=X` and the like, and compares plain values. A real default of None
        is let pass, because it usually stands for the value that the docstring names. There is no fix, since either
        side may be the wrong one.
        """,
    message="`{name}` is documented with the default {documented}, but has {actual}",
    help="correct the docstring or the default",
    default=False,
    examples=[
        Example(
            bad='''
                def retry(times=5):
                    """Try again.

                    Args:
                        times: How often. Defaults to 3.
                    """
                ''',
            good='''
                def retry(times=5):
                    """Try again.

                    Args:
                        times: How often. Defaults to 5.
                    """
                ''',
        ),
    ],
)
def default_mismatch(*, name: str, documented: str, actual: str) -> None: ...


RULES = (stale_argument, duplicate_argument, missing_argument, argument_order, type_mismatch, default_mismatch)
