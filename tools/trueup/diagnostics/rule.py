"""What can be reported: a rule, its examples and its typed message."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from string import Formatter
from typing import Generic, Literal, NamedTuple, ParamSpec, TypeAlias, get_args

Level = Literal["error", "warning", "note"]
Fields = ParamSpec("Fields")


class Example(NamedTuple):
    """Code that breaks a rule, and its repaired form. Both are dedented, shown to users and run as tests."""

    bad: str
    good: str
    fixed: bool = False
    """Whether `--fix` turns `bad` into exactly `good`."""
    flags: str = ""
    """Command-line flags that the example needs."""


class Message(NamedTuple):
    """A rule's message with its fields filled in."""

    rule: AnyRule
    text: str


class Rule(Generic[Fields]):
    """One kind of finding. Call it with its fields to get a message; declare it with `@rule`."""

    def __init__(
        self,
        fields: Callable[Fields, None],
        *,
        code: str,
        name: str,
        level: Level,
        summary: str,
        description: str,
        markdown: str | None,
        template: str,
        group_template: str,
        help: str,
        default: bool,
        examples: Sequence[Example],
    ) -> None:
        self._check_fields = fields
        self.fields = fields.__code__.co_varnames[: fields.__code__.co_kwonlyargcount]
        self.code = code
        self.name = name
        self.level = level
        self.summary = summary
        self.description = description
        self.markdown = markdown
        self.template = template
        self.group_template = group_template
        self.help = help
        self.default = default
        self.examples = tuple(examples)

        if not re.fullmatch(r"[A-Z]+\d+", code) or not re.fullmatch(r"[a-z]+(-[a-z0-9]+)*", name):
            raise ValueError(f"a rule has a code like TD001 and a name like stale-argument, not {code!r} and {name!r}")
        if level not in get_args(Level):
            raise ValueError(f"{name}: unknown level {level!r}")
        if not summary.strip() or not description.strip():
            raise ValueError(f"{name}: the summary and the description must not be empty")
        used = {field for _, field, _, _ in Formatter().parse(template) if field is not None}
        if fields.__code__.co_argcount or used != set(self.fields):
            raise ValueError(f"{name}: the message uses {sorted(used)}, which must be its keyword-only parameters")

    def __call__(self, /, *args: Fields.args, **fields: Fields.kwargs) -> Message:
        self._check_fields(*args, **fields)  # a TypeError that names the missing or misspelt field
        return Message(self, self.template.format(**fields))

    def __repr__(self) -> str:
        return f"<Rule {self.code} {self.name}>"


AnyRule: TypeAlias = "Rule[...]"


def rule(
    code: str,
    name: str,
    *,
    summary: str,
    description: str,
    message: str,
    group_message: str = "",
    help: str = "",
    level: Level = "error",
    markdown: str | None = None,
    default: bool = True,
    examples: Sequence[Example] = (),
) -> Callable[[Callable[Fields, None]], Rule[Fields]]:
    """Declare a rule. The decorated function's keyword-only parameters are the fields of its message.

    Args:
        code: Letters for the checker, then a number.
        name: Words joined by hyphens.
        summary: One line on what the rule finds.
        description: The full explanation, as plain text with `code` in backticks.
        message: A `str.format` template with named fields only.
        group_message: What stands for several findings of one `group`. Its fields are `names` and `symbol`.
        help: One line on what to do, for findings that bring no advice of their own.
        level: The severity shown in reports.
        markdown: A richer form of the description, for viewers that render it.
        default: Whether the rule runs without being selected.
        examples: Code before and after.
    """

    def declare(fields: Callable[Fields, None]) -> Rule[Fields]:
        return Rule(
            fields,
            code=code,
            name=name,
            level=level,
            summary=summary,
            description=description,
            markdown=markdown,
            template=message,
            group_template=group_message,
            help=help,
            default=default,
            examples=examples,
        )

    return declare
