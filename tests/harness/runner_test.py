"""No test drops out of a run unseen. The argument is the suite's program."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SUITE = sys.argv.pop(1)
CHECK_SKIPS = Path(__file__).resolve().parent.parent / "check-skips"
SKIPPING_PYTHON = """
import unittest
class Case(unittest.TestCase):
    def test(self):
        self.skipTest("it takes root")
unittest.main(verbosity={})
"""


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


class Patterns(unittest.TestCase):
    def test_each_must_match(self):
        self.assertEqual(run(SUITE, "--list", "dapple-shm", "card.*", "-*tail*").returncode, 0)
        for pattern in "absent.*", "-absent.*":
            done = run(SUITE, "--list", "dapple-shm", "card.*", pattern)
            self.assertEqual(done.returncode, 1)
            self.assertIn(pattern, done.stderr)


class Skips(unittest.TestCase):
    def check(self, *command, ci="true", pattern="one"):
        """Has ctest run the command as its one test, and check-skips judge the result."""
        tree = Path(self.enterContext(tempfile.TemporaryDirectory()))
        words = " ".join(f"[=[{word}]=]" for word in command)
        (tree / "CTestTestfile.cmake").write_text(f"add_test(one {words})\nset_tests_properties(one PROPERTIES SKIP_RETURN_CODE 77)\n")
        self.assertEqual(run("ctest", "-R", pattern, "--output-junit", "results.xml", cwd=tree).returncode, 0)
        done = run(CHECK_SKIPS, tree / "results.xml", env=os.environ | {"CI": ci})
        return done.returncode, done.stdout.rpartition(": ")[2].strip()

    def test_a_run_of_no_test_fails(self):
        self.assertEqual(self.check("true", ci=""), (0, ""))
        self.assertEqual(self.check("true", ci="", pattern="absent"), (1, ""))

    def test_a_script_fails_only_ci(self):
        script = "sh", "-c", "echo Skipped: it takes root >&2; exit 77"
        self.assertEqual(self.check(*script), (1, "it takes root"))
        self.assertEqual(self.check(*script, ci=""), (0, "it takes root"))
        self.assertEqual(self.check("sh", "-c", "exit 77"), (1, "it gives no reason"))

    def test_python(self):
        self.assertEqual(self.check(sys.executable, "-c", SKIPPING_PYTHON.format(2)), (1, "it takes root"))
        self.assertEqual(self.check(sys.executable, "-c", SKIPPING_PYTHON.format(1)), (1, "it gives no reason"))

    def test_the_suite_fails_for_the_machine_but_not_for_a_trait(self):
        test = "adapter.works_with_no_network_*"
        self.assertEqual(self.check(SUITE, "dapple-tcp", test), (0, ""))
        # A user whom the namespace does not map may make no further one.
        self.assertEqual(self.check("unshare", "--user", SUITE, "dapple-shm", test), (1, "this user may not make a network namespace"))


unittest.main()
