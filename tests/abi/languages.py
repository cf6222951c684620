"""The headers compile without a warning in every dialect of C and C++, together and each alone."""

import subprocess
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
INCLUDE = HERE.parents[1] / "include"
WARNINGS = "-pedantic -Wall -Wextra -Wconversion -Wshadow -Wundef -Werror".split()


class Languages(unittest.TestCase):
    def assert_compiles(self, standard, text):
        language = "c++" if "++" in standard else "c"
        # C++98 lacks the long long of DAT_UVERYLONG, and g++ ignores __extension__ on that point.
        allowance = ["-Wno-long-long"] if standard == "c++98" else []
        command = ["gcc", f"-I{INCLUDE}", f"-std={standard}", *WARNINGS, *allowance, "-fsyntax-only", "-x", language, "-"]
        result = subprocess.run(command, input=text, stderr=subprocess.PIPE, text=True)
        self.assertEqual(result.returncode, 0, f"as {standard}:\n{result.stderr}")

    def test_a_program(self):
        for standard in "c89 gnu89 c99 c11 c17 gnu17 c++98 c++11 c++17 c++20".split():
            self.assert_compiles(standard, (HERE / "usage.c").read_text())

    def test_each_header_alone_and_twice(self):
        headers = list((INCLUDE / "dat2").glob("*.h"))
        self.assertTrue(headers)
        for header in headers:
            for standard in ("c89", "c++11"):
                self.assert_compiles(standard, f"#include <dat2/{header.name}>\n" * 2 + "extern int not_empty;\n")

    def test_functions_have_c_linkage(self):
        program = "#include <dat2/dat_registry.h>\n"
        program += 'extern "C" DAT_RETURN dat_pz_free(DAT_PZ_HANDLE);\n'
        program += 'extern "C" DAT_RETURN dat_registry_add_provider(const DAT_PROVIDER *, const DAT_PROVIDER_INFO *);\n'
        self.assert_compiles("c++11", program)


unittest.main()
