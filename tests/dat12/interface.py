"""usage: interface.py LIBDAT. The headers and symbols of DAT 1.2, its names for errors, and its lines in dat.conf."""

import ctypes
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
INCLUDE, LIBDAT = HERE.parents[1] / "include", sys.argv.pop(1)
FACTS = dict(line.split("\t") for line in (HERE / "facts.tsv").read_text().splitlines()[1:])

# Lists the adapters, and opens those that it is given.
LISTER = r"""
#include <dat/udat.h>
int main(int argc, char **argv)
{
    static DAT_PROVIDER_INFO infos[100], *list[100];
    DAT_COUNT count, total;
    for (int i = 0; i < 100; i++)
        list[i] = &infos[i];
    if (dat_registry_list_providers(0, &total, NULL) != (DAT_CLASS_ERROR | DAT_INVALID_PARAMETER | DAT_INVALID_ARG1) ||
        dat_registry_list_providers(1, &count, list) || count != 1 ||
        dat_registry_list_providers(100, &count, list) || count != total)
        return 1;
    for (int i = 0; i < count && argc == 1; i++)
        printf("%s:%u.%u ", infos[i].ia_name, infos[i].dapl_version_major, infos[i].dapl_version_minor);
    while (*++argv) {
        DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
        DAT_IA_HANDLE ia;
        printf("%s ", dat_ia_open(*argv, 8, &async, &ia) == DAT_SUCCESS ? "opens" : "fails");
    }
}
"""


def compile_c(text, *flags):
    return subprocess.run(["gcc", f"-I{INCLUDE}", "-xc", "-", *flags], input=text, text=True, stderr=subprocess.PIPE)


class Interface(unittest.TestCase):
    def test_every_constant_size_and_offset(self):
        self.assertEqual(len(FACTS), 700)
        text = "#include <dat/udat.h>\n#include <dat/dat_registry.h>\n"
        text += "".join(f'_Static_assert((unsigned long long)({fact}) == {value}ULL, "{fact}");\n' for fact, value in FACTS.items())
        self.assertEqual(compile_c(text, "-fsyntax-only").stderr, "")

    def test_each_header_alone_in_old_and_new_dialects(self):
        for header in (INCLUDE / "dat").glob("*.h"):
            for language, standard in ("c", "c89"), ("c++", "c++11"):
                text = f"#include <dat/{header.name}>\n" * 2 + "extern int not_empty;\n"
                command = ["gcc", f"-I{INCLUDE}", f"-std={standard}", "-pedantic", "-Wall", "-Wundef", "-Werror", "-fsyntax-only"]
                subprocess.run([*command, "-x", language, "-"], input=text, text=True, check=True)

    def test_both_versions_in_one_file_are_refused(self):
        self.assertIn("cannot use both", compile_c("#include <dat2/udat.h>\n#include <dat/udat.h>\n", "-fsyntax-only").stderr)

    def test_symbols(self):
        lines = subprocess.check_output(["nm", "-D", "--defined-only", LIBDAT], text=True).splitlines()
        expected = {f"{name}@@DAT_1.2" for name in (HERE / "symbols.txt").read_text().split()}
        self.assertEqual({line.split()[2] for line in lines}, expected | {"DAT_1.2"})
        self.assertRegex(subprocess.check_output(["objdump", "-p", LIBDAT], text=True), r"SONAME +libdat\.so\.1\n")

    def test_every_error_has_its_name(self):
        library, names = ctypes.CDLL(LIBDAT), list(FACTS)

        def strerror(status):
            texts = ctypes.c_char_p(), ctypes.c_char_p()
            self.assertEqual(library.dat_strerror(ctypes.c_uint32(status), *map(ctypes.byref, texts)), 0)
            return [text.value.decode() for text in texts]

        for name in names[names.index("DAT_SUCCESS") : names.index("DAT_NO_SUBTYPE")]:
            self.assertEqual(strerror(int(FACTS[name])), [name, ""])
        for name in names[names.index("DAT_SUB_INTERRUPTED") : names.index("DAT_FALSE")]:
            self.assertEqual(strerror(0x80010000 | int(FACTS[name])), ["DAT_ABORT", name])


class Lines(unittest.TestCase):
    OLD = (
        'OpenIB-cma u1.2 nonthreadsafe default libdaplcma.so.1 dapl.1.2 "absent0 0" ""\n'
        'OpenIB-mlx4_0-1 u1.2 nonthreadsafe default /usr/lib64/libdaplscm.so dapl.1.2 "mlx4_99 1" ""\n'
        'both u1.2 nonthreadsafe default libdapple.so.2 dapl.1.2 "shm" ""\n'
    )
    NEW = (
        'new u2.0 nonthreadsafe default libdapple.so.2 dapl.2.0 "shm" ""\n'
        'both u2.0 nonthreadsafe default libabsent.so.2 dapl.2.0 "" ""\n'
    )
    LISTED = "OpenIB-cma:1.2 OpenIB-mlx4_0-1:1.2 both:1.2 new:1.2 ".split()

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.lister = str(self.folder / "lister")
        libraries = Path(LIBDAT).parent
        self.assertEqual(compile_c(LISTER, f"-L{libraries}", "-ldat", f"-Wl,-rpath,{libraries}", "-o", self.lister).stderr, "")
        (self.folder / "dat.conf").write_text(self.NEW + self.OLD)

    def run_lister(self, *names):
        environment = os.environ | {"DAT_OVERRIDE": str(self.folder / "dat.conf")}
        return subprocess.run([self.lister, *names], env=environment, capture_output=True, text=True, check=True)

    def test_its_own_are_listed_first_and_then_all_others(self):
        listed = self.run_lister().stdout.split()
        self.assertEqual(listed[:4], self.LISTED)
        self.assertIn("dapple-shm:1.2", listed)

    def test_its_own_open_first_and_then_all_others(self):
        done = self.run_lister("both", "new", "dapple")
        self.assertEqual((done.stdout, done.stderr), ("opens " * 3, ""))

    def test_old_providers_names_lead_to_their_successors(self):
        """Without a card, the proof is that the provider complains of its parameters."""
        for name, parameter in ("OpenIB-cma", "absent0"), ("OpenIB-mlx4_0-1", "mlx4_99"):
            complaint = self.run_lister(name).stderr
            self.assertIn(parameter, complaint)
            self.assertNotIn("cannot load", complaint)

    def test_red_hats_two_files(self):
        (self.folder / "etc/rdma/compat-dapl").mkdir(parents=True)
        (self.folder / "etc/rdma/dat.conf").write_text(self.NEW)
        (self.folder / "etc/rdma/compat-dapl/dat.conf").write_text(self.OLD)
        apart = ["unshare", "--mount", *["--map-root-user"] * (os.geteuid() != 0)]
        if subprocess.run([*apart, "true"]).returncode != 0:
            self.skipTest("this user may not make a mount namespace")
        script = 'mount --bind "$0/etc" /etc && exec env -u DAT_OVERRIDE "$0/lister"'
        self.assertEqual(subprocess.check_output([*apart, "sh", "-c", script, self.folder], text=True).split()[:4], self.LISTED)


unittest.main()
