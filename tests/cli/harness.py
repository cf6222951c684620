"""What the tests of the `dapple` command share."""

import os
import subprocess
import unittest

COMMAND = os.environ["COMMAND"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
PATIENCE_S = 60


def run(*arguments, command=COMMAND, **options):
    return subprocess.run([command, *arguments], timeout=PATIENCE_S, **PIPES | options)


class Case(unittest.TestCase):
    def output(self, *arguments, **options):
        done = run(*arguments, **options)
        self.assertEqual((done.returncode, done.stderr), (0, ""), done.stdout)
        return done.stdout

    def assert_fails(self, done, status, cause):
        self.assertEqual((done.returncode, done.stdout), (status, ""), done.stderr)
        self.assertIn(cause, done.stderr)

    def start(self, *words, **options):
        """A process that ends with the test."""
        process = self.enterContext(subprocess.Popen(words, **PIPES | options))
        self.addCleanup(process.kill)
        return process
