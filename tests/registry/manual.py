"""docs/configuration.md has one row for each row of the settings table, with the same default and range."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCE, HEADER = ((ROOT / f"src/base/settings.{suffix}").read_text() for suffix in "ch")


def number(expression):
    constants = {name: number(value) for name, value in re.findall(r"(\w+) = ([\d *<]+)[,}]", SOURCE) if name in expression}
    return eval(expression, {"UINT32_MAX": 2**32 - 1, **constants})


class Manual(unittest.TestCase):
    def test_variables(self):
        settings = dict(re.findall(r'\[SETTING_\w+\] = \{(?:\.name = )?"(\w+)",?([^}]*)\}', SOURCE))
        self.assertEqual(len(settings), len(set(re.findall(r"\bSETTING_\w+", HEADER)) - {"SETTING_COUNT"}))

        manual = (ROOT / "docs/configuration.md").read_text()
        rows = dict(re.findall(r"(?m)^\| `([A-Z][A-Z0-9_]+)` \| (.*)", manual))
        self.assertEqual(rows.keys(), settings.keys())
        for name, numbers in settings.items():
            if numbers:
                default, least, most = map(number, numbers.split(",")[:3])
                self.assertEqual(rows[name].split(" | ")[:2], [str(default), f"{least} to {most}"], name)


unittest.main()
