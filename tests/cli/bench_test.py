"""The `dapple` command and `dapple bench`, as a user meets them. Nothing here judges speed."""

import json
import os
import select
import signal
import subprocess
import unittest
from pathlib import Path

from harness import COMMAND, PATIENCE_S, PIPES, Case, run

LATENCIES = ["send-latency", "write-latency", "write-watch-latency", "read-latency"]
STREAMS = ["send-stream", "write-stream", "read-stream"]
TESTS = LATENCIES + STREAMS
BRIEF = ["bench", "--time", "0.005"]


class CommandLine(Case):
    def test_help_and_version(self):
        self.assertRegex(self.output("--version"), r"^dapple \d+\.\d+\.\d+\n$")
        self.assertIn("bench", self.output("--help"))
        self.assertLessEqual(set(TESTS), set(self.output("bench", "--help").split()))

    def test_wrong_words_are_named(self):
        self.assert_fails(run(), 2, "name a command")
        for words in ["bunch"], ["--bunch"], ["bench", "--bunch"], ["bench", "bunch"], ["bench", "--ia"]:
            with self.subTest(words):
                self.assert_fails(run(*words), 2, words[-1])

    def test_wrong_values_are_named(self):
        for option, values in {
            "--sizes": ["", "0", "-8", "8,", "K", "8X", "1.5M", "1025M", "9" * 30, ",".join("8" * 65)],
            "--cpus": ["", "0", "0,", "0,1,2", "-1,0", "a,b", "0,99999"],
            "--second-env": ["", "NAME", "=value"],
            "--time": ["", "0", "-1", "1s", "nan", "inf"],
        }.items():
            for value in values:
                with self.subTest(option, value=value):
                    self.assert_fails(run("bench", option, value), 2, f"{option} {value}: give")


class Results(Case):
    def test_default_table_has_every_test(self):
        title, _, heading, *rows = self.output(*BRIEF).splitlines()
        self.assertEqual(title, "Adapter dapple, polling, not pinned")
        self.assertRegex(heading, "Test +Size +Latency, us +Messages/s +MiB/s")
        patterns = [rf"^{test} +8 B +\d+\.\d+$" for test in LATENCIES]
        patterns += [rf"^{test} +{size} +\d+ +\d+\.\d$" for test in STREAMS for size in ("8 B", "1 MiB")]
        self.assertEqual(len(rows), len(patterns))
        for row, pattern in zip(rows, patterns):
            self.assertRegex(row, pattern)

    def test_json_figures_agree(self):
        cpus = (sorted(os.sched_getaffinity(0)) * 2)[:2]
        options = ["--json", "--wait", "--ia", "dapple-shm", "--cpus", "%d,%d" % tuple(cpus)]
        report = json.loads(self.output(*BRIEF, *options, "--sizes", "1,64,65,100k"))
        self.assertEqual([report[key] for key in ("ia", "wait", "cpus")], ["dapple-shm", True, cpus])
        self.assertEqual(
            [(result["test"], result["size"]) for result in report["results"]],
            [(test, size) for test in TESTS for size in (1, 64, 65, 102400)],
        )
        for result in report["results"]:
            speed = result["operations"] / result["seconds"]
            if result["test"] in STREAMS:
                self.assertAlmostEqual(result["messages_per_s"] / speed, 1)
                self.assertAlmostEqual(result["mib_per_s"] * 2**20 / result["size"] / speed, 1)
            else:
                self.assertAlmostEqual(result["latency_us"] * speed / 1e6, 1)

    def test_every_test_runs_on_dapples_own_memory(self):
        self.assertIn("memory from dapple_mem_alloc", self.output(*BRIEF, "--mem-alloc", "send-latency"))
        for adapter in "dapple-shm", "dapple-tcp":
            with self.subTest(adapter):
                report = json.loads(self.output(*BRIEF, "--json", "--mem-alloc", "--ia", adapter))
                self.assertIs(report["mem_alloc"], True)
                self.assertEqual({result["test"] for result in report["results"]}, set(TESTS))

    def test_reports_the_adapter_that_was_forced(self):
        output = self.output(*BRIEF, "--json", "send-latency", env=os.environ | {"DAPPLE_IA": "dapple-shm"})
        self.assertEqual(json.loads(output)["ia"], "dapple-shm")

    def test_its_option_wins_over_the_variable(self):
        forced = os.environ | {"DAPPLE_IA": "nonesuch"}
        output = self.output(*BRIEF, "--json", "--ia", "dapple-shm", "send-latency", env=forced)
        self.assertEqual(json.loads(output)["ia"], "dapple-shm")


class Failures(Case):
    def test_unknown_adapter(self):
        self.assert_fails(run("bench", "--ia", "nonesuch"), 1, "cannot open the adapter 'nonesuch'")

    def test_absent_cpu(self):
        self.assert_fails(run("bench", "--cpus", "1023,1023"), 1, "cannot run on CPU 1023")

    def test_full_output(self):
        with open("/dev/full", "w") as full:
            done = run(*BRIEF, "send-latency", stdout=full)
        self.assertEqual((done.returncode, done.stderr), (1, "dapple: cannot write to standard output\n"))

    def test_every_test_notices_wrong_data(self):
        for test in TESTS:
            for size in "8", "1M":
                with self.subTest(test, size=size):
                    done = run(*BRIEF, test, "--sizes", size, command=os.environ["COMMAND_WITH_WRONG_DATA"])
                    self.assert_fails(done, 1, "wrong contents")

    def start_pair(self, *arguments):
        """Returns once the first of many results is out, with the leader and a pidfd of the follower."""
        sizes = ",".join("8" * 64)
        leader = subprocess.Popen([COMMAND, "bench", "--time", "0.1", "--sizes", sizes, *arguments], **PIPES)
        self.addCleanup(leader.kill)
        leader.stdout.readline()
        follower = os.pidfd_open(int(Path(f"/proc/{leader.pid}/task/{leader.pid}/children").read_text()))
        self.addCleanup(os.close, follower)
        # A killed follower is to be missed in the middle of a measurement, not only between two.
        select.select([follower], [], [], 0.05)
        return leader, follower

    def test_killed_follower_fails_the_run(self):
        for arguments in [[test] for test in TESTS] + [["--wait", "send-latency"]]:
            with self.subTest(arguments):
                leader, follower = self.start_pair(*arguments)
                signal.pidfd_send_signal(follower, signal.SIGKILL)
                _, errors = leader.communicate(timeout=PATIENCE_S)
                self.assertEqual(leader.returncode, 1)
                self.assertIn("other process", errors)
                self.assertNotIn("nothing came", errors)

    def test_killed_leader_leaves_no_follower(self):
        leader, follower = self.start_pair("write-watch-latency")
        leader.kill()
        leader.communicate(timeout=PATIENCE_S)
        self.assertEqual(select.select([follower], [], [], PATIENCE_S)[0], [follower])


if __name__ == "__main__":
    unittest.main()
