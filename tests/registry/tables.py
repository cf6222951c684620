"""The tables of environment variables and of mpxyd's keys, read from the source."""

import re
from collections import namedtuple
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
Variable = namedtuple("Variable", "default least most")
Key = namedtuple("Key", "type least most variable")


def source(path):
    return (ROOT / "src" / path).read_text()


def number(expression):
    """Of a constant expression in C. Names are looked up in the files that the tables draw on."""
    known = {"UINT32_MAX": 2**32 - 1, "INT_MAX": 2**31 - 1, "PATH_MAX": 4096, "CPU_SETSIZE": 1024}
    files = "base/settings.c", "relay/area/format.h", "relay/area/bitmap.h", "relay/config.h"
    for name in set(re.findall(r"\b[A-Z_][A-Z0-9_]+", expression)) - known.keys():
        known[name] = number(re.search(rf"\b{name} = ([^,}}]+)", "".join(map(source, files)))[1])
    return eval(re.sub(r"\b0(?=\d)", "0o", expression.strip()), known)


def variables():
    """A text has None."""
    rows = re.findall(r'\[SETTING_\w+\] = \{(?:\.name = )?"(\w+)",?([^}]*)\}', source("base/settings.c"))
    return {name: Variable(*map(number, rest.split(","))) if rest else None for name, rest in rows}


def keys():
    table = re.search(r"(?s)keys\[\] = \{(.*?)\n\};", source("mpxyd/config.c"))[1]
    found = {}
    for name, kind, rest in re.findall(r'\{"(\w+)",\s+(\w+),([^}]*)\}', table):
        bounds = [] if kind == "TEXT" else [part.split("=")[-1] for part in rest.split(",")][:2]
        least, most = [None, None, 0, *map(number, bounds)][-2:] if bounds else (None, None)
        found[name] = Key(kind, least, most, (re.findall(r'"(\w+)"', rest) or [None])[0])
    assert len(found) == table.count("{"), "a row of the table of keys was not understood"
    return found


def key_default(name):
    """As config_parse() starts out, for a key that is a number."""
    text = source("mpxyd/config.c")
    member = re.search(rf'(?s)"{name}",.*?FIELD\((?:\w+\.)*(\w+)\)', text)[1]
    value = re.search(rf"\.{member} = ([^,}}]+)", text[text.index("bool config_parse") :])
    return number(value[1]) if value else 0
