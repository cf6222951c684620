"""The scenario tables of README.md leave out no number, and name no test that does not exist."""

import fnmatch
import re
import unittest
from pathlib import Path

TESTS = Path(__file__).resolve().parent
SCENARIOS = {f"L{n}" for n in range(1, 71)} | {f"F{n}" for n in range(1, 21)}
ROWS = re.findall(r"(?m)^\| ([LF]\d.*?) \| .+ \| (.*) \|$", (TESTS / "README.md").read_text())

# The harness's tests, cmocka's and Python's.
DEFINITION = re.compile(r"(?m)(?:^TEST\(|^\s+cmocka_unit_test\(|^\s+def test_)(\w+)")


def numbers(cell):
    """Expands "L5, L61 to L63"."""
    for kind, first, last in re.findall(r"([LF])(\d+)(?: to \1(\d+))?", cell):
        yield from (f"{kind}{n}" for n in range(int(first), int(last or first) + 1))


def names():
    """FILE.FUNCTION for each test, and FOLDER/ for each folder that registers some."""
    for path in (*TESTS.rglob("*.c"), *TESTS.rglob("*.py")):
        yield from (f"{path.stem}.{function}" for function in DEFINITION.findall(path.read_text()))
    for path in TESTS.rglob("CMakeLists.txt"):
        if "_test(" in path.read_text():
            yield f"{path.parent.name}/"


class Tables(unittest.TestCase):
    def test_every_scenario_has_a_row(self):
        self.assertEqual({number for cell, _ in ROWS for number in numbers(cell)}, SCENARIOS)

    def test_every_pattern_matches_a_test(self):
        known = list(names())
        for scenario, cell in ROWS:
            patterns = re.findall("`(.+?)`", cell)
            self.assertTrue(patterns, f"{scenario} names no test")
            for pattern in patterns:
                with self.subTest(scenario):
                    self.assertTrue(fnmatch.filter(known, pattern), f"no test is named {pattern}; correct README.md")


unittest.main()
