"""Our headers and Debian's declare the same names, with the same types, values, sizes and offsets.

The names come from reading both sets, so none can be forgotten.
"""

import re
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
OURS, DEBIANS = HERE.parents[1] / "include", Path("/usr/include")
INCLUDES = "".join(
    f"#include <{name}.h>\n"
    for name in ("stdint", "netinet/in", "dat2/udat", "dat2/dat_registry", "dat2/dat_ib_extensions")
)

# No program can use these with Debian's headers. usage.c uses ours.
BROKEN_IN_DEBIAN = {
    "DAT_IA_FIELD_IA_MAX_DTO_PER_OP",
    "DAT_IA_HA_RELATED",
    "dat_ib_collective_alltoallv",
    "dat_ib_collective_gatherv",
    "dat_ib_collective_read_clock",
    "dat_ib_collective_set_clock",
    "dat_ib_start_counter",
    "dat_ib_stop_counter",
}


def preprocess(root, text, *flags):
    command = ["gcc", f"-I{root}", "-E", *flags, "-"]
    return subprocess.run(command, input=INCLUDES + text, stdout=subprocess.PIPE, text=True, check=True).stdout


def member_paths(body):
    """Of a struct's text, with those of unions inside it as NAME.MEMBER."""
    for inner, declaration in re.findall(r"(?:[^{};]*\{([^{}]*)\})?([^{};]*);", body):
        name = re.findall(r"\w+", re.sub(r"\[.*\]", "", declaration))[-1:]
        yield from name
        yield from (".".join([*name, path]) for path in member_paths(inner))


class Headers:
    def __init__(self, root):
        self.root = root
        self.macros = {}  # To the number of parameters, or None.
        code, inside = "", False
        for line in preprocess(root, "", "-dD").splitlines():
            if marker := re.match(r'# \d+ "(.*)"', line):
                inside = marker[1].startswith(f"{root}/dat2/")
            elif inside and (macro := re.match(r"#define (\w+)(\([^)]*\))?", line)):
                self.macros[macro[1]] = macro[2] and macro[2].count(",") + 1
            elif inside and not line.startswith("#"):
                code += line + " "

        bodies = re.findall(r"\b(struct|union|enum)\s+(\w+)\s*\{((?:[^{}]|\{[^{}]*\})*)\}", code)
        self.tags = {f"{kind} {tag}" for kind, tag, _ in bodies}
        self.enumerators = {
            item.split()[0] for kind, _, body in bodies if kind == "enum" for item in body.split(",") if item.strip()
        }
        self.members = {(tag, path) for kind, tag, body in bodies if kind != "enum" for path in member_paths(body)}
        without_strings = re.sub(r'"[^"]*"', "", code)
        self.typedefs = set(re.findall(r"\bDAT_\w+", without_strings)) - self.enumerators
        self.functions = set(re.findall(r"(?<!\()\b(dat_\w+)\s*\(", code))

    def use(self, macro, argument):
        count = self.macros[macro]
        return macro if count is None else f"{macro}({', '.join(map(argument, range(count)))})"

    def expansions(self):
        uses = "".join(f'@"{macro}" {self.use(macro, "a{}".format)}\n' for macro in self.macros)
        pieces = preprocess(self.root, uses, "-P").split('@"')[1:]
        return {name: "".join(text.split()) for name, text in (piece.split('"', 1) for piece in pieces)}

    def macro_fact(self, macro):
        return macro, f"print_value({self.use(macro, lambda n: f'anything{{0xdeadbeefcafef000 + {n}}}')})"

    def facts(self, facts):
        """Runs the statement of each (label, statement), and returns what each printed."""
        program = f'#include "{HERE}/facts.hh"\n{INCLUDES}'
        program += "#define dat_extension_op(...) print_call(__VA_ARGS__)\n"
        program += "#define dat_ia_openv(...) print_call(__VA_ARGS__)\n"
        program += "int main() {\n"
        program += "".join(f'{{ printf("{label}:"); {statement}; puts(""); }}\n' for label, statement in facts)
        with tempfile.TemporaryDirectory() as folder:
            command = ["g++", "-std=gnu++17", "-w", f"-I{self.root}", "-xc++", "-", "-ldat2", "-o", f"{folder}/facts"]
            compiled = subprocess.run(command, input=program + "}", stderr=subprocess.PIPE, text=True)
            if compiled.returncode != 0:
                raise SyntaxError(compiled.stderr)
            return dict(line.split(":", 1) for line in subprocess.check_output(command[-1], text=True).splitlines())


ours, debians = Headers(OURS), Headers(DEBIANS)


class Agreement(unittest.TestCase):
    def assert_same_facts(self, facts, at_least):
        expected, actual = debians.facts(facts), ours.facts(facts)
        self.assertGreaterEqual(len(expected), at_least)
        self.assertEqual({label: (value, actual[label]) for label, value in expected.items() if actual[label] != value}, {})

    def test_files(self):
        self.assertEqual(*({path.name for path in (root / "dat2").iterdir()} for root in (OURS, DEBIANS)))

    def test_names(self):
        for kind in ("macros", "tags", "enumerators", "members", "typedefs", "functions"):
            with self.subTest(kind):
                self.assertEqual(set(getattr(ours, kind)), set(getattr(debians, kind)))

    def test_declarations(self):
        facts = [(name, f"print_type<{name}>(); print_value(sizeof({name})); print_value(alignof({name}))")
                 for name in debians.typedefs | debians.tags]
        facts += [(name, f"print_value({name})") for name in debians.enumerators]
        facts += [(name, f"print_type<decltype({name})>()") for name in debians.functions]
        facts += [(f"{tag}.{path}", f"print_type<decltype((({tag} *)0)->{path})>(); print_value(offsetof({tag}, {path}))")
                  for tag, path in debians.members]
        self.assert_same_facts(facts, at_least=1200)

    def test_macros(self):
        expected, actual = debians.expansions(), ours.expansions()
        differently_spelt = []
        for macro in debians.macros.keys() - BROKEN_IN_DEBIAN:
            self.assertEqual(ours.macros[macro], debians.macros[macro], macro)
            if "->" in expected[macro]:  # A call through a provider's table: the same member and arguments.
                self.assertEqual(*(re.findall(r"\w+", text[macro]) for text in (actual, expected)))
            elif actual[macro] != expected[macro]:
                differently_spelt.append(debians.macro_fact(macro))
        self.assert_same_facts(differently_spelt, at_least=30)

    def test_only_broken_macros_are_exempt(self):
        for macro in BROKEN_IN_DEBIAN:
            with self.subTest(macro), self.assertRaises(SyntaxError):
                debians.facts([debians.macro_fact(macro)])

    def test_inline_functions(self):
        call = 'const char *text = ""; print_value(dat_strerror_{}({}, &text)); printf("%s", text)'
        calls = [call.format("ext_status", f"DAT_IB_STATUS({status})") for status in range(4)]
        calls += [call.format("extension", f"DAT_IB_RETURN({status})") for status in ("DAT_IB_ERR", "DAT_ABORT")]
        self.assert_same_facts([(f"call {n}", call) for n, call in enumerate(calls)], at_least=6)


unittest.main()
