"""`dapple key`, and the key file."""

import hashlib
import os
import tempfile
import unittest
from pathlib import Path

from harness import COMMAND, NOBODY, Case, needs_other_users, run

DIGITS = bytes(range(100, 132)).hex()


def report(path, digits):
    mark = hashlib.sha256(b"Dapple fingerprint" + bytes.fromhex(digits)).digest()[:8].hex("-", 2)
    return f"File:        {path}\nFingerprint: {mark}\n"


class Key(Case):
    def setUp(self):
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.file = self.home / ".dapple/key"
        self.environment = {**os.environ, "HOME": str(self.home)}
        self.environment.pop("DAPPLE_KEY_FILE", None)

    def key(self, *arguments):
        return self.output("key", *arguments, env=self.environment, umask=0)

    def assert_refused(self, *causes):
        done = run("key", env=self.environment)
        for cause in causes:
            self.assert_fails(done, 1, cause)
        self.assertNotIn(DIGITS[:16], done.stderr)

    def save(self, text, mode=0o600):
        self.file.parent.mkdir(exist_ok=True)
        self.file.write_bytes(text.encode())
        self.file.chmod(mode)

    def test_is_made_once_for_its_owner_alone(self):
        said = self.key()
        self.assertEqual(said, report(self.file, self.file.read_text()))
        self.assertEqual([path.stat().st_mode & 0o777 for path in (self.file.parent, self.file)], [0o700, 0o600])
        self.assertEqual(self.key(), said)

    def test_a_crowd_that_starts_at_once_has_one_key(self):
        gate, opener = os.pipe()
        command = ["sh", "-c", 'read -r _; exec "$0" key', COMMAND]
        crowd = [self.start(*command, stdin=gate, env=self.environment) for _ in range(100)]
        os.close(gate)
        os.close(opener)
        said = {each.communicate() for each in crowd}
        self.assertEqual(said, {(report(self.file, self.file.read_text()), "")})
        self.assertEqual(list(self.file.parent.iterdir()), [self.file])

    def test_new_one_replaces_even_a_bad_one(self):
        self.save("short", 0o644)
        self.assertNotEqual(self.key("--new"), self.key("--new"))
        self.assertEqual(self.key(), report(self.file, self.file.read_text()))

    def test_as_people_save_it(self):
        for text in DIGITS, DIGITS + "\n", DIGITS + "\r\n", f"\ufeff \t{DIGITS.upper()} \r\n\r\n":
            with self.subTest(text):
                self.save(text)
                self.assertEqual(self.key(), report(self.file, DIGITS))

    def test_short_or_strange_one_is_refused_and_kept(self):
        for text, cause in [
            ("", "too short"),
            (DIGITS[:-1] + "\n", "too short"),
            (DIGITS + "0", "64 hexadecimal digits"),
            (DIGITS[:-1] + "\0", "64 hexadecimal digits"),
            ("correct horse battery staple " * 3, "64 hexadecimal digits"),
        ]:
            with self.subTest(text):
                self.save(text)
                self.assert_refused(str(self.file), cause, "dapple key --new")
                self.assertEqual(self.file.read_text(), text)

    def test_one_that_others_can_reach_is_refused(self):
        for mode in 0o644, 0o640, 0o602:
            self.save(DIGITS, mode)
            self.assert_refused(str(self.file), f"mode {mode:04o}", "chmod 600")

    def test_named_file_is_made_only_on_request(self):
        named = self.home / "team.key"
        self.environment["DAPPLE_KEY_FILE"] = str(named)
        self.assert_refused(str(named), "No such file", "dapple key --new")
        self.assertEqual(self.key("--new"), report(named, named.read_text()))
        self.assertFalse(self.file.parent.exists())

    def test_pipe_does_not_block(self):
        self.file.parent.mkdir()
        os.mkfifo(self.file, 0o600)
        self.assert_refused("no ordinary file")

    def test_without_a_home(self):
        self.environment["HOME"] = str(self.home / "absent")
        self.assert_refused("cannot make the key file", "DAPPLE_KEY_FILE")
        del self.environment["HOME"]
        self.assert_refused("HOME is not set", "DAPPLE_KEY_FILE")

    @needs_other_users
    def test_root_neither_makes_nor_trusts_a_key_in_a_users_home(self):
        os.chown(self.home, NOBODY, NOBODY)
        self.assert_refused("root makes no key")
        self.save(DIGITS)
        os.chown(self.file, NOBODY, NOBODY)
        self.assert_refused(f"belongs to user {NOBODY}")


if __name__ == "__main__":
    unittest.main(verbosity=2)
