"""What the tests of the `dapple` command share."""

import json
import os
import pty
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

COMMAND = os.environ["COMMAND"]
BUILD = Path(COMMAND).parent.parent
HELPERS = BUILD / "tests/cli"
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
PATIENCE_S = 60
NOBODY, SOMEBODY = 65534, 65533


def run(*arguments, command=COMMAND, **options):
    return subprocess.run([command, *arguments], timeout=PATIENCE_S, **PIPES | options)


def as_user(user):
    return {"user": user, "group": user, "extra_groups": []}


def has_other_users():
    return os.geteuid() == 0 and int(Path("/proc/self/uid_map").read_text().split()[2]) > NOBODY


needs_other_users = unittest.skipUnless(has_other_users(), "only root can become another user")


def plain_tree_only(test):
    """For one that mostly waits, in code that others cover."""
    return None if os.environ["SANITIZERS"] else test


def run_tests(with_threads):
    """The command has no threads of its own, so ThreadSanitizer gets only the tests of what is new to the library's."""
    unittest.main(verbosity=2, defaultTest=with_threads if os.environ["SANITIZERS"] == "thread" else None)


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


class HostCase(Case):
    """Runs under tests/cli/apart, with a folder and a dat.conf of its own."""

    def setUp(self):
        self.assertLess(os.getppid(), 3, "run this under tests/cli/apart")
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.folder.chmod(0o755)
        self.conf = self.folder / "dat.conf"
        self.conf.touch()
        saved = dict(os.environ)
        self.addCleanup(lambda: (os.environ.clear(), os.environ.update(saved)))
        for name in "DAPPLE_IA", "DAPPLE_MPXYD_SOCKET", "LD_LIBRARY_PATH", "NO_COLOR":
            os.environ.pop(name, None)
        os.environ |= {"DAT_OVERRIDE": str(self.conf), "TERM": "xterm"}

    def report(self, subcommand, *arguments, status=0, **options):
        done = run(subcommand, "--json", *arguments, **options)
        self.assertEqual((done.returncode, done.stderr), (status, ""), done.stdout)
        return json.loads(done.stdout)

    def add_entry(self, name, library="libdapple.so.2", parameters="shm", api="u2.0 nonthreadsafe"):
        with self.conf.open("ab") as conf:
            conf.write(os.fsencode(f'"{name}" {api} default {library} dapl.2.0 "{parameters}" ""\n'))

    def copy_of_dapple(self, name="prefix", libraries=("libdat2.so.2", "libdat.so.1", "libdapple.so.2", "libdaplomcm.so.2")):
        """Returns the command in it, which any user can run."""
        prefix = self.folder / name
        for folder, files in ("bin", ["dapple"]), ("lib", [*libraries, "libdapple-crypto.so.2"]):
            (prefix / folder).mkdir(parents=True)
            for file in files:
                shutil.copy(BUILD / folder / file, prefix / folder)
        return prefix / "bin/dapple"

    def old_program(self, kind):
        """old_program.c, with Debian's libdat2 in the folder `old` that its `kind` of path names."""
        (self.folder / "old").mkdir(exist_ok=True)
        shutil.copy(os.environ["OLD_LIBDAT"], self.folder / "old/libdat2.so.2")
        return shutil.copy(HELPERS / f"old_program_{kind}", self.folder)

    def start_daemon(self):
        sys.path.append(str(Path(__file__).parent.parent / "mcm"))
        from launcher import Daemon

        daemon = Daemon(BUILD / "bin/mpxyd", self.folder, "daemon", [])
        self.addCleanup(daemon.kill)
        os.environ["DAPPLE_MPXYD_SOCKET"] = str(daemon.socket)
        return daemon.start()

    def on_terminal(self, *arguments, **options):
        screen, terminal = pty.openpty()
        with open(screen, "rb", buffering=0) as reader:
            run(*arguments, stdout=terminal, **options)
            os.write(terminal, b"\0")
            os.close(terminal)
            return b"".join(iter(lambda: reader.read(1), b"\0"))
