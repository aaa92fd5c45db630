"""The surroundings for the rules' examples."""


def in_test_case(*lines: str, imports: str = "import unittest") -> str:
    body = "".join(f"        {line}\n" for line in lines)
    return f"{imports}\n\n\nclass TestOrder(unittest.TestCase):\n    def test_total(self):\n{body}"


def with_torch(line: str) -> str:
    return f"import torch\n\n\ndef test_copy(a, b):\n    {line}\n"


UNITTEST_STYLE = in_test_case("self.assertEqual(sum([1, 2]), 3)", "with self.assertRaises(TypeError):", "    sum(1)")
PYTEST_STYLE = in_test_case(
    "assert sum([1, 2]) == 3",
    "with pytest.raises(TypeError):",
    "    sum(1)",
    imports="import unittest\n\nimport pytest",
)
