"""The man pages format cleanly and name what the code has, and the documents' links lead somewhere."""

import math
import re
import unittest
from pathlib import Path

from links import broken_links
from programs import run

ROOT = Path(__file__).resolve().parents[2]


def read(pattern):
    return "".join(path.read_text() for path in ROOT.glob(pattern))


def found(pattern, text):
    matches = set(re.findall(pattern, text))
    assert matches, f"nothing matches {pattern}"
    return matches


def section(page, title):
    return re.search(rf"(?s)\n\.SH {title}\n(.*?)\n\.SH ", read(f"man/{page}"))[1]


class ManPages(unittest.TestCase):
    def test_format_without_warnings(self):
        self.assertEqual(run("mandoc", "-Tlint", "-Wwarning", *ROOT.glob("man/*")), "")

    def test_mpxyd_options(self):
        letters = re.search(r'getopt(?:_long)?\(count, arguments, "([^"]*)"', read("src/mpxyd/*.c"))[1]
        self.assertEqual(found(r"\.T[PQ]\n\.B[IR]? \\-(\w)", section("mpxyd.8", "OPTIONS")), found(r"\w", letters))

    def test_mpxyd_keys(self):
        keys = found(r'(?m)^\t\{(?:\.name = )?"(\w+)"', read("src/mpxyd/config.c"))
        listed = found(r"(?m)^\.BR? ([a-z0-9]+_\w+|adapter)\b", section("mpxyd.conf.5", "KEYS"))
        self.assertEqual(listed, keys)

    def test_mpxyd_defaults(self):
        code = read("src/mpxyd/config.c")
        headers = read("src/mpxyd/*.h") + read("src/relay/**/*.h")
        for key, default in found(r'\.BR (\w+) " \((.*)\)"', section("mpxyd.conf.5", "KEYS")):
            field = re.search(rf'(?s)"{key}",.*?FIELD\((?:\w+\.)*(\w+)\)', code)[1]
            value = (re.findall(rf"[\s{{]\.{field} = ([^,}}]+)", code) or ["0"])[0]
            if value.isidentifier():
                value = re.search(rf"\b{value}(?: =)? ([^,;}}\n]+)", headers)[1].strip('" ')
            if " * " in value:
                value = str(math.prod(map(int, value.split(" * "))))
            self.assertEqual(default, value, key)

    def test_providers(self):
        built = found(r"add_provider\(\w+_provider (\w+)", read("src/provider/CMakeLists.txt"))
        self.assertEqual(found(r"lib(\w+)\.so\.2", section("dat.conf.5", "PROVIDERS")), built)

    def test_variables_exist(self):
        named = found(r"\b(?:DAPPLE_\w+|DAPL_\w+|DAT_OVERRIDE)", read("man/*"))
        self.assertLessEqual(named, found(r'"(\w+)"', read("src/base/settings.c")))


class Documents(unittest.TestCase):
    def test_links(self):
        pages = [*ROOT.glob("*.md"), *(page for top in ("docs", "examples", "tests") for page in ROOT.glob(f"{top}/**/*.md"))]
        self.assertEqual(broken_links(pages), [])

    def test_one_version(self):
        version = found(r"project\(dapple VERSION (\S+)", read("CMakeLists.txt"))
        self.assertEqual(found(r"dapple-(\d[\d.]+)-", read("README.md") + read("docs/*.md")), version)
        self.assertEqual({re.search(r"(?m)^## (\d\S*)", read("CHANGELOG.md"))[1]}, version)


unittest.main()
