"""What a failure shows of a changed value."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

from trueup.expect.diff.unified import diff

TEXTS = st.lists(st.sampled_from("aaabbcdefghijklm"), max_size=80)


def text(lines):
    return "".join(f"{line}\n" for line in lines)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(TEXTS, TEXTS)
def test_a_diff_turns_the_old_text_into_the_new(old, new):
    result, position = [], 0
    for line in diff(text(old), text(new), colour=False).split("\n")[2:]:
        if header := re.match(r"@@ -(\d+)", line):
            start = max(0, int(header[1]) - 1)
            result, position = result + old[position:start], start
            continue
        if line[0] in " -":
            assert old[position] == line[1:]
            position += 1
        if line[0] in " +":
            result.append(line[1:])
    assert result + old[position:] == new


def test_scattered_changes_in_a_large_text_are_shown_one_by_one():
    for old in ([f"line {n}" for n in range(30_000)], ["same"] * 30_000):
        new = [f"changed {n}" if n % 3 == 0 else line for n, line in enumerate(old)]
        marks = [line[0] for line in diff(text(old), text(new), colour=False).split("\n")[2:]]
        assert (marks.count("-"), marks.count("+")) == (10_000, 10_000)


def test_a_long_line_is_shown_around_its_change(project):
    project.write("def test_a(expect): expect('x' * 200_000 + 'old' + 'y' * 100_000)")
    project.accept()
    project.edit("old", "new")
    assert project.pytest() == 1
    assert "-[199,940 characters]...x" in project.output
    assert "xoldy" in project.output
    assert "xnewy" in project.output
    assert len(project.output) < 5000
