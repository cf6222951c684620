"""`dapple doctor --thorough`, on the simulated card's families and on a software adapter."""

import json
import os
import subprocess
import sys
import unittest

CARD, COMMAND = sys.argv[1:3]
TRIALS = "attributes sizes segments inline depths suppressed immediate atomics windows zero-based srq teardown fork connections".split()


def examine(adapter, *launcher, **variables):
    command = [*launcher, COMMAND, "doctor", "--json", "--thorough", "--ia", adapter]
    environment = {**os.environ, "DAPL_WR_MAX": "2000", "DAPL_ACK_TIMER": "15", **variables}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)
    return result.returncode, {finding["check"]: finding for finding in json.loads(result.stdout)["findings"]}


class Thorough(unittest.TestCase):
    def expect(self, status, findings, notes):
        levels = {trial: findings[trial]["level"] for trial in TRIALS}
        self.assertEqual(levels, {trial: "note" if trial in notes else "ok" for trial in TRIALS}, findings)
        self.assertEqual(status, 0)

    def test_each_family_passes_and_is_told_what_it_lacks(self):
        for profile, adapter, notes in [
            ("mlx4", "dapple-ucm-card", []),
            ("mlx5-roce", "dapple-scm-card", []),
            ("hns", "dapple-cma-card", ["inline", "zero-based"]),
            ("irdma-iwarp", "dapple-cma-rnic", ["immediate", "atomics", "srq"]),
        ]:
            with self.subTest(profile):
                status, findings = examine(adapter, CARD, profile)
                self.expect(status, findings, notes)
                self.assertIn("DAT_IB_DEVICE_NAME card0", findings["attributes"]["text"])

    def test_software_adapter_passes(self):
        self.expect(*examine("dapple-shm"), [])

    def test_device_that_garbles_long_messages_is_found_out(self):
        status, findings = examine("dapple-scm-card", CARD, "defective")
        self.assertEqual((status, findings["sizes"]["level"], findings["atomics"]["level"]), (1, "problem", "ok"))
        self.assertIn("a send of 524287 bytes", findings["sizes"]["text"])

    def test_adapter_has_to_be_named(self):
        result = subprocess.run([COMMAND, "doctor", "--thorough"], capture_output=True, text=True)
        self.assertNotEqual(result.returncode, 0)
        self.assertIn("--ia", result.stderr)


unittest.main(argv=sys.argv[:1], verbosity=2)
