"""A pandas DataFrame or Series as a table: the names, then the dtypes, then a line for each row."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from trueup.expect.serialize.arrays import Cell, dtype_name, float_bits
from trueup.expect.serialize.floats import Floats, FloatWriter, Location
from trueup.expect.serialize.masks import Masks
from trueup.expect.serialize.records import lineage

_WIDEST_PADDING = 40  # so that one long cell does not widen every line


def table_lines(
    table: Any, location: Location, floats: FloatWriter, masks: Masks, cell: Cell, label: Callable[[object], str]
) -> list[str]:
    """Write a table. A cell's location is its column's name and its row's label; in a Series, only the label."""
    rows = [".".join(map(str, row)) if isinstance(row, tuple) else str(row) for row in table.index.tolist()]

    def title(name: object, unnamed: str) -> str:
        if name is None:
            return unnamed
        return name if isinstance(name, str) and name.isidentifier() else label(name)

    def column(heading: str, values: Any, place: Location) -> list[str]:
        dtype = dtype_name(values)
        if place != location and masks.hide(place):
            return [heading, dtype, *[f"<{dtype}>"] * len(rows)]
        if dtype == "category":
            dtype = _categories(values.dtype, label)
        items = values.tolist()
        if not masks and set(map(type, items)) == {float}:  # all at once, for speed
            return [heading, dtype, *floats.write(Floats(items, float_bits(values), place, labels=rows))]
        shown = [n for n, item in enumerate(items) if isinstance(item, float) and not masks.hide((*place, rows[n]))]
        numbers = Floats([items[n] for n in shown], float_bits(values), place, labels=[rows[n] for n in shown])
        written = dict(zip(shown, floats.write(numbers), strict=True))
        cells = [written.get(n) or cell(item, (*place, rows[n])) for n, item in enumerate(items)]
        return [heading, dtype, *cells]

    columns = []
    for level, name in enumerate(table.index.names):
        place = (*location, "(index)" if name is None else str(name))
        columns.append(column(title(name, "(index)"), table.index.get_level_values(level), place))
    columns.append(["|"] * (len(rows) + 2))
    heading = f"{type(table).__name__}[{','.join(map(str, table.shape))}]"
    if table.ndim == 1:
        columns.append(column(title(table.name, "(values)"), table, location))
    else:
        for name, values in table.items():
            parts = map(str, name) if isinstance(name, tuple) else [str(name)]
            columns.append(column(title(name, "None"), values, (*location, *parts)))
        if any(name is not None for name in table.columns.names):
            heading += f" columns={label(list(table.columns.names))}"
    widths = [max((n for n in set(map(len, each)) if n <= _WIDEST_PADDING), default=0) for each in columns]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*columns, strict=True))
    return [heading, *(f"  {line}" for line in lines)]


def pandas_details(array: Any, label: Callable[[object], str]) -> list[str]:
    """Give the lines for what an Index or Categorical has beyond its elements: names and categories."""
    lines = []
    if "pandas.Index" in lineage(array) and any(name is not None for name in array.names):
        lines.append(f"  names={label(list(array.names))}")
    if "pandas.CategoricalDtype" in lineage(array.dtype):
        lines.append(f"  {_categories(array.dtype, label)}")
    return lines


def _categories(dtype: Any, label: Callable[[object], str]) -> str:
    return f"{'ordered ' if dtype.ordered else ''}category[{', '.join(map(label, dtype.categories.tolist()))}]"
