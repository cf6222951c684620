"""`dapple run`, and what all subcommands have in common."""

import os
import re
import shutil
import signal
import subprocess
import unittest
from pathlib import Path

from harness import BUILD, COMMAND, HELPERS, NOBODY, PATIENCE_S, HostCase, needs_other_users, run

OWN_LIBDAT = str((BUILD / "lib").resolve() / "libdat2.so.2")
OWN_LIBDAT_1_2 = str((BUILD / "lib").resolve() / "libdat.so.1")
SUBCOMMANDS = ["run", "info", "doctor", "status", "bench"]
SOURCE = Path(__file__).parent.parent.parent


class EverySubcommand(HostCase):
    def test_has_help_examples_and_a_version(self):
        for name in SUBCOMMANDS:
            with self.subTest(name):
                self.assertRegex(self.output("--help"), rf"\n  {name} ")
                self.assertRegex(self.output(name, "--help"), rf"Examples:\n  dapple {name}")
                self.assertEqual(self.output(name, "--version"), self.output("--version"))
                self.assert_fails(run(name, "--nonesuch"), 2, "--nonesuch")

    def test_has_the_options_that_the_manuals_give_it(self):
        page = (SOURCE / "man/dapple.1").read_text().replace("\\-", "-")
        guide = (SOURCE / "docs/command.md").read_text()
        for name in SUBCOMMANDS:
            options = set(re.findall(r"^ +(--[a-z-]+)", self.output(name, "--help"), re.M)) - {"--usage"}
            section = re.search(rf"^\.SS {name}$(.*?)^\.S[SH]", page, re.M | re.S)[1]
            self.assertEqual(set(re.findall(r'^\.TP\n\.B[IR]? "?(--[a-z-]+)', section, re.M)), options, name)
            section = re.search(rf"^## dapple {name}$(.*?)(^## |\Z)", guide, re.M | re.S)[1]
            self.assertLessEqual(options, set(re.findall(r"--[a-z-]+", section)), name)

    def test_starts_where_the_old_library_comes_first(self):
        self.old_program("none")
        self.output("info", env=os.environ | {"LD_LIBRARY_PATH": str(self.folder / "old")})


class Library(HostCase):
    def test_wins_over_every_way_to_the_old_one(self):
        old = str(self.folder / "old")
        for kind, variables in [("rpath", {}), ("runpath", {}), ("none", {"LD_LIBRARY_PATH": old}), ("none", {})]:
            with self.subTest(kind, **variables):
                program, environment = self.old_program(kind), os.environ | variables
                self.assertNotEqual(self.output("-", command=program, env=environment), OWN_LIBDAT + "\n")
                self.assertEqual(self.output("run", program, env=environment).split(), [OWN_LIBDAT, "dapple"])

    def test_serves_a_program_for_dat_1_2(self):
        program = str(HELPERS / "old_program_1_2")
        self.assertEqual(self.output("run", program).split(), [OWN_LIBDAT_1_2, "dapple"])
        self.assertEqual(self.output("run", "env", "-u", "LD_LIBRARY_PATH", program).split()[1], "dapple")

    def test_reaches_a_program_behind_a_script(self):
        script = f"LD_LIBRARY_PATH={self.folder}/old exec {self.old_program('none')}"
        self.assertEqual(self.output("run", "sh", "-c", script).split(), [OWN_LIBDAT, "dapple"])

    def test_is_the_commands_own_wherever_that_was_put(self):
        for name, kind in ("moved", "rpath"), ("with a space", "runpath"):
            output = self.output("run", self.old_program(kind), command=self.copy_of_dapple(name))
            self.assertEqual(output.splitlines(), [f"{self.folder}/{name}/lib/libdat2.so.2", "dapple"])

    def test_the_users_own_paths_are_kept(self):
        variables = {"LD_LIBRARY_PATH": "/mine", "LD_PRELOAD": "libm.so.6"}
        output = self.output("run", "printenv", *variables, env=os.environ | variables)
        self.assertEqual(output.split(), [f"{Path(OWN_LIBDAT).parent}:/mine", f"{OWN_LIBDAT}:{OWN_LIBDAT_1_2}:libm.so.6"])


class Adapter(HostCase):
    def test_option_then_variable_then_the_programs_own(self):
        self.add_entry("ofa-v2-ib0")
        program = self.old_program("none")
        os.environ["DAPPLE_IA"] = "dapple-shm"
        for options, name in (["--ia", "dapple-tcp"], "dapple-tcp"), ([], "dapple-shm"), (["--own-ia"], "ofa-v2-ib0"):
            self.assertEqual(self.output("run", *options, program).split()[1], name)

    def test_unknown_one_is_named(self):
        done = run("run", "--ia", "nonesuch", self.old_program("none"))
        self.assertEqual(done.returncode, 11)
        self.assertIn("nonesuch: no such adapter", done.stderr)


class Program(HostCase):
    def test_gets_its_words_and_input_untouched(self):
        words = ["--help", "--ia", "a b", "", "$HOME", "--"]
        self.assertEqual(self.output("run", "printf", "%s|", *words), "|".join(words) + "|")
        self.assertEqual(self.output("run", "--", "cat", input="text"), "text")

    def test_its_status_and_signals_are_ours(self):
        self.assertEqual(run("run", "sh", "-c", "exit 42").returncode, 42)
        self.assertEqual(run("run", "sh", "-c", "kill -USR2 $$").returncode, -signal.SIGUSR2)
        process = self.start(COMMAND, "run", "cat", stdin=subprocess.PIPE)
        print(file=process.stdin, flush=True)
        process.stdout.readline()
        process.terminate()
        self.assertEqual(process.wait(PATIENCE_S), -signal.SIGTERM)

    def test_one_that_cannot_start_is_explained(self):
        self.assert_fails(run("run"), 2, "name a program")
        self.assert_fails(run("run", "--ia=", "true"), 2, "needs a name")
        self.assert_fails(run("run", "--ia=a", "--own-ia", "true"), 2, "not both")
        self.assert_fails(run("run", "none\x1bsuch"), 127, r"there is no program none\x1bsuch")
        self.assert_fails(run("run", str(self.conf)), 126, "Permission denied")
        script = self.folder / "not-in-path"
        script.write_text("#!/nonesuch\n")
        script.chmod(0o755)
        self.assert_fails(run("run", str(script)), 126, "interpreter that it names is missing")
        self.assert_fails(run("run", "not-in-path", cwd=self.folder), 127, "write ./not-in-path")

    @needs_other_users
    def test_a_set_uid_one_draws_a_warning(self):
        program = shutil.copy(shutil.which("true"), self.folder)
        os.chown(program, NOBODY, -1)
        os.chmod(program, 0o4755)
        self.assertRegex(run("run", program).stderr, r"^dapple: \S+\[\d+\]: warning: .*is set-uid")


if __name__ == "__main__":
    unittest.main(verbosity=2)
