"""What becomes of each environment variable and each key of mpxyd.conf, given well or badly."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import tables

PROBE, MPXYD = os.environ["PROBE"], os.environ["MPXYD"]
VARIABLES, KEYS = tables.variables(), tables.keys()
NUMBERS = {name: numbers for name, numbers in VARIABLES.items() if numbers}
NOT_NUMBERS = "yes", "1k", "1.5", "-1", "+1", "0x", "1\r", "-18446744073709551615", "18446744073709551617"
OK, NOBODY = "= DAT_SUCCESS", 65534


def run(*command, **more):
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, **more)
    return done.stdout.splitlines(), done.stderr.splitlines()


def probe(actions, variables):
    return run(PROBE, *actions.split(), env={"DAT_OVERRIDE": os.devnull, **variables})


class Variables(unittest.TestCase):
    def assert_named_and_unset(self, values):
        """Once each, though this adapter has no use for most of them."""
        output, complaints = probe("open dapple-shm open dapple-shm settings all", values)
        self.assertEqual(output, [OK, OK, "set-uid 0", f"{os.devnull} 0", OK])
        self.assertEqual(len(complaints), len(values))
        for complaint, (name, value) in zip(complaints, values.items()):
            shown, numbers = value.replace("\r", "?"), NUMBERS[name]
            self.assertIn(f"]: {name}={shown} is ignored: give a ", complaint)
            self.assertTrue(complaint.endswith(f" from {numbers.least} to {numbers.most}"), complaint)

    def test_every_bad_number_is_named(self):
        for value in NOT_NUMBERS:
            self.assert_named_and_unset(dict.fromkeys(NUMBERS, value))
        self.assert_named_and_unset({name: str(numbers.most + 1) for name, numbers in NUMBERS.items()})
        self.assert_named_and_unset({name: str(numbers.least - 1) for name, numbers in NUMBERS.items()})
        self.assert_named_and_unset({"DAPL_IB_MTU": "1500"})

    def test_both_ends_of_every_range_are_taken_in_any_spelling(self):
        for end, spelling in ("least", "{}"), ("most", "0{}"), ("most", "0x{:X}"):
            values = {name: getattr(numbers, end) for name, numbers in NUMBERS.items()}
            given = {name: spelling.format(value) for name, value in values.items()}
            output, complaints = probe("open dapple-shm settings all", given)
            self.assertEqual(output[3:-1], [f"{given[name]} {value}" for name, value in values.items()])
            self.assertEqual([line for line in complaints if "ignored" in line], [])

    def test_bad_path_to_the_daemon_is_named(self):
        with tempfile.TemporaryDirectory() as folder:
            for path in f"{folder}/absent", f"{folder}/{'x' * 200}":
                _, complaints = probe("open dapple-mcm", {"DAPPLE_MPXYD_SOCKET": path})
                self.assertEqual(len(complaints), 1)
                self.assertIn(path, complaints[0])

    @unittest.skipUnless(os.geteuid() == 0, "only root can run a program as another user")
    def test_set_uid_program_sees_none(self):
        # The outer folder is closed to others, so only the child that starts in the inner one can reach the copy.
        inner = Path(self.enterContext(tempfile.TemporaryDirectory(dir=Path(PROBE).parent))) / "inner"
        inner.mkdir()
        inner.chmod(0o755)
        if os.statvfs(inner).f_flag & os.ST_NOSUID or "NoNewPrivs:\t1" in Path("/proc/self/status").read_text():
            self.skipTest("the set-uid bit has no effect here")
        (inner / "dat.conf").write_text('planted u2.0 nonthreadsafe default planted.so x.1.0 "" ""\n')
        Path(shutil.copy(PROBE, inner / "probe")).chmod(0o4755)
        values = {**dict.fromkeys(VARIABLES, "1"), "DAPL_IB_MTU": "256", "DAT_OVERRIDE": "dat.conf", "DAPPLE_IA": "planted"}
        command = "./probe", "settings", "all", "open", "dapple-shm"

        output, complaints = run(*command, cwd=inner, env=values)
        self.assertEqual((output[0], len(output)), ("set-uid 0", len(VARIABLES) + 3))
        self.assertIn("planted.so", complaints[-1])
        self.assertEqual(run(*command, cwd=inner, env=values, user=NOBODY), (["set-uid 1", OK, OK], []))
        listed, _ = run("./probe", "list", "1000", cwd=inner, env=values, user=NOBODY)
        self.assertEqual(listed, run(PROBE, "list", "1000", env={})[0])


class Keys(unittest.TestCase):
    """`mpxyd -s` reads the file, and then says where it has found no daemon."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.file, self.socket = self.folder / "mpxyd.conf", self.folder / "socket"

    def read(self, *lines):
        self.file.write_bytes("\n".join([f"socket_path {self.socket}", *lines]).encode())
        return run(MPXYD, "-s", "-O", self.file)[1]

    def assert_taken(self, *lines, socket=None):
        (complaint,) = self.read(*lines)
        self.assertIn(f"cannot ask mpxyd at {socket or self.socket}.status:", complaint)

    def assert_named(self, values):
        names = list(values)
        for first in range(0, len(names), 20):
            part = names[first : first + 20]
            complaints = self.read(*(f"{name} {values[name]}" for name in part))
            self.assertEqual(len(complaints), len(part), complaints)
            for number, (complaint, name) in enumerate(zip(complaints, part), 2):
                self.assertIn(f"{self.file}:{number}: {name} takes ", complaint)

    def test_every_bad_value_is_named(self):
        numbers = {name: key for name, key in KEYS.items() if key.type != "TEXT"}
        for value in set(NOT_NUMBERS) - {"1\r"}:
            self.assert_named(dict.fromkeys(numbers, value))
        self.assert_named({name: key.most + 1 for name, key in numbers.items() if key.type != "MODE"})
        self.assert_named({name: key.least - 1 for name, key in numbers.items()})
        self.assert_named(dict.fromkeys(KEYS, ""))
        self.assert_named(dict.fromkeys(KEYS, "x" * 4096))

    def test_every_key_is_taken_in_upper_case(self):
        self.assert_taken(*(f"{name.upper()}\t{key.least}\r" for name, key in KEYS.items() if key.type != "TEXT"))

    def test_comment_may_hold_anything(self):
        self.assert_taken('max_clients 2 # caf\u00e9\u00a0: \u201cx\u201d "', 'adapter "a" #\u00a0', "\ufeff # '")

    def test_value_is_never_cut_or_guessed(self):
        for line, cause in (
            (f'socket_path "{self.folder}/a', "a quote is not closed"),
            (f'socket_path "{self.folder}/a" b', "text after the closing quote"),
            (f"log_file \u201c{self.folder}/a\u201d", "single or typographic quotes"),
            (f"log_file '{self.folder}/a'", "single or typographic quotes"),
            ("max_clients\u00a02", "a no-break space"),
            ("adapter dapple-tcp\u00a0", "a no-break space"),
            ("= 5", "a value without a key"),
        ):
            (complaint,) = self.read(line)
            self.assertIn(f"{self.file}:2: {cause}", complaint)
        self.assert_taken(f"socket_path = {self.folder}/a b#c # d", socket=f"{self.folder}/a b#c")

    def test_what_stops_the_daemon_is_named_after_many_unknown_keys(self):
        *_, fatal, rest = self.read(*["unknown 1"] * 30, "max_clients 0")
        self.assertIn(f"{self.file}:32: max_clients takes", fatal)
        self.assertIn("10 more wrong lines", rest)

    def test_pipe_is_refused(self):
        os.mkfifo(self.file)
        self.assertRegex(run(MPXYD, "-s", "-O", self.file)[1][0], "cannot read .*could block")


unittest.main(verbosity=2)
