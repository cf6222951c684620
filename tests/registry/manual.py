"""The manual's lists of settings agree with the tables in the source, and nothing is read past those tables."""

import re
import unittest

import tables
from tables import ROOT


def rows(text):
    """The cells of each row that begins with a name."""
    return [line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("| `")]


def names(cell):
    return re.findall(r"`(\w+)`", cell)


class Manual(unittest.TestCase):
    def test_variables(self):
        variables = tables.variables()
        constants = set(re.findall(r"\bSETTING_\w+", tables.source("base/settings.h"))) - {"SETTING_COUNT"}
        self.assertEqual(len(variables), len(constants))

        manual = (ROOT / "docs/configuration.md").read_text().partition("## Environment variables")[2]
        listed = {row[0].strip("`"): row[1:3] for row in rows(manual)}
        self.assertEqual(listed.keys(), variables.keys())
        for name, numbers in variables.items():
            if numbers:
                self.assertEqual(listed[name], [str(numbers.default), f"{numbers.least} to {numbers.most}"], name)

    def test_keys(self):
        keys = tables.keys()
        section = re.search(r"(?s)## mpxyd.conf\n.*?\n## ", (ROOT / "docs/mpxyd.md").read_text())[0]
        working, idle = (rows(part) for part in section.split("have no effect"))
        for table, ignored in (working, False), (idle, True):
            expected = [name for name, key in keys.items() if (key.type == "IGNORED") == ignored]
            self.assertCountEqual([name for row in table for name in names(row[0])], expected)

        variables = tables.variables()
        for row in working:
            for place, name in enumerate(names(row[0])):
                key = keys[name]
                if key.type in ("NUMBER", "POWER_OF_TWO", "MODE"):
                    default = row[1].split(", ")[place].strip("`")
                    self.assertEqual(tables.number(default), tables.key_default(name), name)
                elif key.type == "VARIABLE":
                    self.assertEqual(names(row[2])[place], key.variable)
                    self.assertEqual((key.least, key.most), variables[key.variable][1:], name)

    def test_no_variable_is_read_that_a_set_uid_program_would_see(self):
        for path in (ROOT / "src").rglob("*.[ch]"):
            self.assertFalse(re.search(r"\bgetenv\(", path.read_text()), path)


unittest.main()
