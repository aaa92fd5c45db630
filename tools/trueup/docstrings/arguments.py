"""The arguments that a docstring lists, beside those that a caller can pass."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator
from functools import cached_property

from trueup.analysis.scopes import Scope
from trueup.docstrings.fixing.pairing import Renaming, find_renames, find_type_renames
from trueup.docstrings.fixing.spelling import is_respelling
from trueup.docstrings.parsing.argument_list import ArgumentList
from trueup.docstrings.parsing.entries import DocName
from trueup.docstrings.signatures.members import is_taken_by_subclass
from trueup.docstrings.signatures.signature import CallParameter, CallSignature
from trueup.engine.checker import Context
from trueup.syntax.nodes import Definition

_QUOTED_KEY = re.compile(r"""[{,]\s*["'](\w+)["']\s*:""")  # the `depth` of `{"depth": 3}`


def _unpacked_by(statement: ast.AST) -> str:
    """The `inputs` of `x, y = inputs`, `x = inputs[0]` and `x = cast(inputs[0])`."""
    match statement:
        case ast.Assign([ast.Tuple()], ast.Name(id=whole)):
            return whole
        case ast.Assign(value=ast.Call(args=[item, *_])) | ast.Assign(value=item):
            match item:
                case ast.Subscript(ast.Name(id=whole), ast.Constant(int())):
                    return whole
    return ""


def _is_deprecated(parameter: CallParameter) -> bool:
    """Whether its default is a marker such as `DEPRECATED` or `"deprecated"`, so that it is left out on purpose."""
    return bool(parameter.default and re.search(r"(?i)deprecated\W*$", ast.unparse(parameter.default)))


class ArgumentComparison:
    """The differences that several rules need. Names in `elsewhere` count as documented without an entry here."""

    def __init__(
        self,
        listed: ArgumentList,
        signature: CallSignature,
        elsewhere: Collection[str],
        definition: Scope,
        context: Context,
    ) -> None:
        self.listed = listed
        self.signature = signature
        self.documented = {name.text for name in listed.names()}
        self._elsewhere = elsewhere
        self._definition = definition
        self._is_class = isinstance(definition.node, ast.ClassDef)
        self._context = context

    @cached_property
    def stale(self) -> list[DocName]:
        """The documented names that no caller can pass."""
        names = [name for name in self.listed.names() if name not in self.listed.catch_all]
        if names and not self._is_class and self.listed.type_fields:  # in a class, `:type x:` may be an attribute's
            described = {*self.documented, *self.listed.outline.attributes, "return"}
            names += [fields[0] for text, fields in self.listed.type_fields.items() if text not in described]
        refused = [n for n in names if n in self._near_stars or not self.signature.accepts(n.text, n.stars)]
        return [name for name in refused if not self._is_part(name.text) and not self._is_for_subclasses(name.text)]

    def _is_part(self, name: str) -> bool:
        """Whether an entry describes a part of an argument: a key that the list shows, or an item that is unpacked."""
        if name in self._quoted_keys:
            return True
        bindings = () if self._is_class else self._definition.bindings.get(name, ())
        wholes = {_unpacked_by(binding.statement) for binding in bindings}
        return any(whole in self.signature.parameters and whole not in self.documented for whole in wholes)

    @cached_property
    def _quoted_keys(self) -> set[str]:
        value, sections = self.listed.outline.value, [section for section in self.listed.sections if section.entries]
        return {key for each in sections for key in _QUOTED_KEY.findall(value, each.start, each.entries[-1].end)}

    def _is_for_subclasses(self, name: str) -> bool:
        """A base class may list an argument that only its subclasses take."""
        introduction = f"{self._definition.symbol} {self.listed.outline.lines[0].text}"
        is_base = self._is_class and re.search("(?i)base|abstract", introduction)
        return bool(is_base) and name.isidentifier() and is_taken_by_subclass(self._definition, name, self._context)

    @cached_property
    def _near_stars(self) -> dict[DocName, Renaming]:
        """Entries such as `headers` for `**header`. The stars would accept any name, but this one means them."""
        parameters = self.signature.parameters
        found = {}
        for starred in (each for each in parameters.values() if each.stars and each.name not in self.documented):
            for name in self.listed.names():
                if name.text in parameters or name.stars not in (0, starred.stars) or name.is_part:
                    continue
                if is_respelling(name.text, starred.name, "") and (name.stars or not self._may_be_key(name, starred)):
                    found[name] = Renaming(starred.name, is_certain=bool(name.stars))
        return found if len(found) == 1 else {}

    def _may_be_key(self, name: DocName, starred: CallParameter) -> bool:
        """As `headers` may be, given `header["headers"]` or `send(**header)`."""
        node, source = self._definition.node, starred.scope.source
        assert isinstance(node, Definition)
        is_passed_on = len(re.findall(rf"\*\*{starred.name}\s*[,:)]", self._definition.source.segment(node))) > 1
        is_inherited = starred.scope not in (self._definition, self._definition.parent)
        return is_passed_on or is_inherited or bool(re.search(rf"""["']{name.text}["']""", source.text))

    @cached_property
    def undocumented(self) -> list[CallParameter]:
        absent = [
            self.signature.parameters[name]
            for name in self.signature.expected
            if name not in self.documented and name not in self._elsewhere
        ]
        return [each for each in absent if each.name not in self.listed.mentioned and not _is_deprecated(each)]

    @cached_property
    def renames(self) -> dict[DocName, Renaming]:
        """The argument that each stale entry was meant for, where there is just one."""
        stale = [name for name in self.stale if name not in self._near_stars]
        if not stale or self.listed.is_template:
            return self._near_stars
        of_entries = find_renames(self.listed, stale, self.undocumented, self.signature, self._context)
        return self._near_stars | of_entries | find_type_renames(self.listed, stale)

    def matches(self) -> Iterator[tuple[DocName, CallParameter]]:
        """Each documented name with the parameter that it describes."""
        for name in self.listed.names():
            parameter = self.signature.parameters.get(name.text)
            if parameter and parameter.expected and not name.is_part:
                yield name, parameter
