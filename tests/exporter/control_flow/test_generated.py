"""Random programs with nested branches, loops, jumps and side effects, compared with PyTorch on many inputs.

Their tensors hold small whole numbers, so that rounding cannot send the two down different paths.
"""

import random

import pytest
import torch

import trueup_onnx
from tests.exporter.helpers import check

VECTORS = ("a", "b", "c", "box['v']")


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.loops = 0

    def pick(self, *options):
        option = self.random.choice(options)
        return option() if callable(option) else option

    def small(self):
        return self.random.randint(0, 4)

    def vector(self):
        name = self.pick(*VECTORS)
        return self.pick(
            lambda: f"({name} + {self.pick(*VECTORS)}) % 7",
            lambda: f"({name} * 2 + n) % 5",
            lambda: f"{name}.flip(0) - {self.small()}",
            lambda: "x.sum(0) % 6",
            lambda: f"x[n % len(x)] + {self.small()}",
            lambda: "items[-1] + 1",
            lambda: f"({name} + 1 if {self.comparison()} else x[0] * 2)",
        )

    def comparison(self):
        return self.pick(
            lambda: f"{self.pick(*VECTORS)}.sum() > {self.random.randint(4, 14)}",
            lambda: f"{self.pick(*VECTORS)}[{self.random.randint(0, 3)}] == {self.small()}",
            lambda: f"x.shape[0] {self.pick('>', '<', '==', '% 2 ==')} {self.small() % 2 + self.pick(0, 2)}",
            lambda: f"n {self.pick('>', '% 3 ==')} {self.random.randint(0, 2)}",
            lambda: f"len(items) > {self.random.randint(1, 3)}",
        )

    def test(self):
        one = self.comparison
        return self.pick(one, one, lambda: f"not {one()}", lambda: f"{one()} {self.pick('and', 'or')} {one()}")

    def simple(self):
        return self.pick(
            lambda: f"{self.pick(*VECTORS)} = {self.vector()}",
            lambda: f"{self.pick(*VECTORS)} = {self.vector()}",
            lambda: f"{self.pick(*VECTORS)}[{self.pick('0', '1:3', 'n % 4')}] += 1",
            lambda: f"n = (n + {self.pick('1', 'len(x)', 'int(a[0])')}) % 5",
            lambda: f"items.append({self.vector()})",
            lambda: "a, b = b, a",
        )

    def block(self, depth, in_loop=False, may_jump=True):
        lines = [line for _ in range(self.random.randint(1, 2)) for line in self.statement(depth, in_loop)]
        if may_jump and self.random.random() < 0.35:
            lines.append(self.pick("return a - b, c * n", *("break", "continue") * 2 * in_loop))
        return ["    " + line for line in lines]

    def statement(self, depth, in_loop):
        kind = self.pick("simple", "if", "if", "for", "while") if depth else "simple"
        if kind == "simple":
            return [self.simple()]
        if kind == "if":
            lines = [f"if {self.test()}:", *self.block(depth - 1, in_loop)]
            for head in self.pick([], ["else:"], [f"elif {self.test()}:", "else:"]):
                lines += [head, *self.block(depth - 1, in_loop)]
            return lines
        self.loops += 1
        counter, body = f"i{self.loops}", self.block(depth - 1, in_loop=True, may_jump=False)
        if kind == "while":
            return [f"{counter} = 0", f"while {counter} < 3 and ({self.test()}):", f"    {counter} += 1", *body]
        if self.random.random() < 0.3:
            return [f"for {counter} in x:", f"    c = (c + {counter}) % 4", *body]
        count = self.pick("2", "len(x)", "n", "int(b[1]) % 3")
        return [f"for {counter} in range({count}):", f"    n = (n + {counter}) % 5", *body]

    def program(self, depth):
        start = ["a, b, c, n = x[0] + 0, x[-1] + 1, x.amax(0), 1", "box, items = {'v': x[0] * 2}, [x[0]]"]
        body = [line for _ in range(2) for line in self.statement(depth, in_loop=False)]
        end = ["return a + b + box['v'], c * n + torch.stack(items).sum(0)"]
        return "def program(x):\n" + "".join(f"    {line}\n" for line in (*start, *body, *end))


def compare(seed, depth, folder):
    path, namespace = folder / "program.py", {"torch": torch, "__name__": "program"}
    path.write_text(source := Writer(seed).program(depth))
    print(source)
    exec(compile(source, str(path), "exec"), namespace)
    generator = torch.Generator().manual_seed(seed)
    inputs = [torch.randint(5, (2 + index % 5 - (index > 9), 4), generator=generator).float() for index in range(25)]
    try:
        check(namespace["program"], *inputs, dynamic=[[0]], rtol=0, atol=0)
    except trueup_onnx.ExportError as error:
        # In a loop, a write to a tensor that may have a second name is refused. No program may be exported wrong.
        assert "second name" in str(error) and "] += 1" in error.diagnostics[0].source_line


@pytest.mark.parametrize("seed", range(10))
def test_a_generated_program(seed, tmp_path):
    compare(seed, 2, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10, 110))
def test_more_and_deeper_programs(seed, tmp_path):
    compare(seed, 2 + seed % 2, tmp_path)
