"""A seeded generator of small TorchScript programs with control flow, lists, aliases and writes."""

import random

TENSORS = ("a", "b", "c")
INTS = ("m", "n")


class Program:
    """Every tensor variable is a vector of 4 floats, `y` is a matrix with the rows of `x`, and no list is empty."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.loops = 0

    def pick(self, *options):
        chosen = self.random.choice(options)
        return chosen() if callable(chosen) else chosen

    def integer(self, depth=2):
        if not depth:
            counters = [f"i{level}" for level in range(self.loops)]
            return self.pick(*INTS, *counters, "k", "x.size(0)", "len(ts)", "2", "-3", "ns[-1]", "pair[1][1]")
        left = self.integer(depth - 1)
        return self.pick(
            left,
            lambda: f"({left} {self.pick('+', '-', '*')} {self.integer(0)}) % 17",
            lambda: f"({left} {self.pick('//', '%')} {self.pick('2', '-3', 'x.size(0)')})",
            lambda: f"{self.pick('min', 'max')}({left}, {self.integer(0)})",
            lambda: f"int({self.tensor(0)}.sum().clamp(-9, 9))",
        )

    def row(self):
        return self.pick("0", "-1", lambda: f"({self.integer(1)}) % x.size(0)")

    def tensor(self, depth=2):
        if not depth:
            return self.pick(
                *TENSORS,
                *TENSORS,
                "ts[-1]",
                "pair[0]",
                "pair[1][0]",
                'd["p"]',
                "x[0]",
                "y[-1]",
            )
        left = self.tensor(depth - 1)
        return self.pick(
            left,
            lambda: f"({left} {self.pick('+', '-')} {self.tensor(0)})",
            lambda: f"({left} + {self.integer(1)}).remainder(7)",
            lambda: f"{left}.{self.pick('clone()', 'neg()', 'abs()', 'flip([0])', 'view(4)', 'float()')}",
            lambda: f"{self.pick('x', 'y')}[{self.row()}]",
            lambda: f"ts[({self.integer(0)}) % len(ts)].clone()",
            lambda: f"({left} if {self.condition(0)} else {self.tensor(0)})",
            "torch.stack(ts).amax(0)",
            "y.t().amin(1)",
            "torch.ones(4)",
        )

    def condition(self, depth=1):
        if depth and self.random.random() < 0.3:
            return f"({self.condition(0)} {self.pick('and', 'or', 'and not')} {self.condition(0)})"
        return self.pick(
            lambda: f"bool({self.tensor(0)}.sum() > 0)",
            lambda: f"bool({self.tensor(0)}[1] < 1)",
            lambda: f"{self.integer(depth)} {self.pick('<', '>=', '==', '!=')} {self.integer(0)}",
        )

    def simple(self):
        name, other = self.random.sample(TENSORS, 2)
        return self.pick(
            lambda: f"{name} = {self.tensor()}",
            lambda: f"{name} = {self.tensor()} * 1",
            lambda: f"{self.pick(*INTS)} = {self.integer()}",
            lambda: f"{name}, {other} = {other}, {self.tensor(1)}",
            lambda: f"{name} += {self.tensor(1)}.remainder(3)",
            lambda: f"{name}[{self.pick('0', '-1', '1:3', '::2')}] = {self.integer(1)}",
            lambda: f"y[{self.row()}] = {self.tensor(1)}.clone()",
            lambda: (
                f"y{self.pick('[:, 1]', '.t()[2]', '[1:]', '[0].view(2, 2).t()[0]')}.{self.pick('neg_()', 'add_(1)')}"
            ),
            lambda: f"ts.append({self.tensor()}{self.pick('', '.clone()')})",
            lambda: f"ts[{self.pick('0', '-1')}] = {self.tensor(1)}.clone()",
            lambda: f"ns.append({self.integer()})",
            lambda: f"pair = ({self.tensor(1)}, (pair[0], {self.integer(1)}))",
            lambda: f'd["p"] = {self.tensor(1)}',
            lambda: f"o = {self.pick('None', self.tensor)}",
            lambda: f"{name} = {name} if o is None else o + 1",
        )

    def block(self, depth, count):
        lines = []
        for _ in range(count):
            lines += self.compound(depth - 1) if depth and self.random.random() < 0.4 else [self.simple()]
        return lines

    def indented(self, depth):
        return [f"    {line}" for line in self.block(depth, self.random.randint(1, 3))]

    def compound(self, depth):
        kind = self.pick("if", "else", "for", "for", "while", "leave")
        if kind == "leave":
            returning = f"return {self.results()}"
            return [
                f"if {self.condition()}:",
                f"    {self.pick('break', 'continue', returning) if self.loops else returning}",
            ]
        if kind in ("if", "else"):
            lines = [f"if {self.condition()}:", *self.indented(depth)]
            return [*lines, "else:", *self.indented(depth)] if kind == "else" else lines
        counter = f"i{self.loops}"
        if kind == "for":
            head = [f"for {counter} in range({self.pick('x.size(0)', '2', 'k', '1, k, 2', 'k, 0, -1')}):"]
        else:
            head = [f"{counter} = 0", f"while {counter} < 3 and {self.condition()}:", f"    {counter} += 1"]
        self.loops += 1
        body = self.indented(depth)
        self.loops -= 1
        return head + body

    def results(self):
        return f"{self.tensor(1)}, {self.tensor(0)}, {self.integer(1)}, y, torch.stack(ts), torch.tensor(ns)"

    def source(self):
        lines = [
            "a, b, c, y = x[0] + 1, x[-1] * 2, torch.zeros(4), x.clone()",
            "m, n, ts, ns = 1, k, [x[0] - 1], [3]",
            'pair, d = (x[0] * 3, (-x[0], 0)), {"p": x[0] + 2}',
            "o: Optional[Tensor] = None",
            *self.block(3, self.random.randint(3, 7)),
            f"return {self.results()}",
        ]
        return "def program(x: Tensor, k: int):\n" + "".join(f"    {line}\n" for line in lines)
