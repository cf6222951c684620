"""`dapple bench` as server and client. Runs under tests/iwarp/two-hosts: the client here, the server on the second."""

import json
import os
import pty
import re
import socket
import subprocess
import tempfile
import unittest
from unittest import mock

from bench_test import BRIEF, TESTS
from harness import COMMAND, HELPERS, PATIENCE_S, Case, run

THERE = ["nsenter", "--net=" + os.environ["SUITE_SECOND_NETNS"]]
SERVER = "10.77.0.2"


class TwoHosts(Case):
    def serve(self, *options):
        server = self.start(*THERE, COMMAND, "bench", "--server", *options)
        return server, re.match(r"Waiting on port (\d+)\.", server.stdout.readline())[1]

    def finish(self, process, status):
        output, errors = process.communicate(timeout=PATIENCE_S)
        self.assertEqual(process.returncode, status, errors)
        return output, errors

    def test_every_test_runs_and_the_server_shows_progress(self):
        server, _ = self.serve()
        report = json.loads(self.output(*BRIEF, "--connect", SERVER, "--json", "--wait", "--sizes", "100k"))
        self.assertEqual(report["server"], {"address": SERVER, "ia": "dapple"})
        self.assertEqual([result["test"] for result in report["results"]], TESTS)
        first, *rest = self.finish(server, 0)[0].splitlines()
        self.assertIn("dapple on 10.77.0.1", first)
        self.assertEqual(rest, [f"  {test}, 100 KiB" for test in TESTS])

    def test_each_end_has_its_adapter_and_a_terminal_shows_progress(self):
        server, port = self.serve("--ia", "dapple-tcp-host2", "--port", "0", "--bind", SERVER)
        screen, terminal = pty.openpty()
        done = run(*BRIEF, "--connect", SERVER, "--port", port, "--ia", "dapple-tcp", "send-stream", stderr=terminal)
        self.assertEqual(done.returncode, 0)
        self.assertIn(f"Adapter dapple-tcp to dapple-tcp-host2 on {SERVER}, polling", done.stdout)
        os.close(terminal)
        self.assertIn(b"[1/2] send-stream, 8 B", os.read(screen, 4096))
        self.finish(server, 0)

    def test_the_address_asked_for_is_measured_not_the_published_one(self):
        subprocess.run([*THERE, "ip", "route", "delete", "default"], check=True)
        self.addCleanup(subprocess.run, [*THERE, "ip", "route", "add", "default", "dev", "host2"], check=True)
        server, _ = self.serve()
        self.output(*BRIEF, "--connect", SERVER, "--wait", "send-latency")
        self.finish(server, 0)

    def test_no_server(self):
        self.assert_fails(run("bench", "--connect", SERVER), 1, "start 'dapple bench --server' there")

    def test_server_fails_before_it_waits(self):
        self.assert_fails(run("bench", "--server", "--ia", "nonesuch"), 1, "cannot open the adapter")
        self.assert_fails(run("bench", "--server", "--bind", SERVER), 1, "an address of this host")
        with socket.create_server(("", 0)) as taken:
            self.assert_fails(run("bench", "--server", "--port", str(taken.getsockname()[1])), 1, "--port")

    def test_an_adapter_that_stays_on_its_host(self):
        server, _ = self.serve("--ia", "dapple-shm")
        self.assert_fails(run(*BRIEF, "--connect", SERVER, "--ia", "dapple-shm"), 1, "reaches other hosts")
        self.assertIn("on 10.77.0.1, ended early", self.finish(server, 1)[1])

    def test_killed_server_fails_the_client(self):
        server, _ = self.serve()
        client = self.start(COMMAND, "bench", "--connect", SERVER, "--wait", "--time", "50", "send-latency")
        server.stdout.readline(), server.stdout.readline()
        server.kill()
        self.assertRegex(self.finish(client, 1)[1], "other process|cannot connect")

    def test_server_tells_strangers_nothing_and_goes_on_to_its_user(self):
        server, port = self.serve()
        with socket.create_connection((SERVER, port)) as stranger:
            stranger.sendall(b"GET / HTTP/1.0".ljust(48))
            self.assertEqual(stranger.recv(1), b"")
        for words in (b"", b"", b"half a greeting"):
            self.enterContext(socket.create_connection((SERVER, port))).sendall(words)
        other = os.environ | {"HOME": self.enterContext(tempfile.TemporaryDirectory())}
        self.assert_fails(run(*BRIEF, "--connect", SERVER, env=other), 1, other["HOME"] + "/.dapple/key; copy that")
        self.output(*BRIEF, "--connect", SERVER, "--wait", "send-latency")
        self.assertEqual(self.finish(server, 0)[1].count("passing over"), 1)

    def test_server_refuses_a_wrong_order(self):
        server, port = self.serve()
        title = "dapple bench " + self.output("--version").split()[1]
        self.start(HELPERS / "bench_client", SERVER, port, title, "\x1b[2J")
        output, errors = self.finish(server, 1)
        self.assertIn(r"adapter \x1b[2J on", output)
        self.assertIn("does not exist", errors)

    def test_another_version_is_named(self):
        server, port = self.serve()
        self.start(HELPERS / "bench_client", SERVER, port, "dapple bench 99.0.0", "dapple")
        self.assertIn("runs dapple bench 99.0.0", self.finish(server, 1)[1])

    def test_both_keep_to_the_range_of_ports(self):
        self.enterContext(mock.patch.dict(os.environ, DAPPLE_PORTS="50000-50009"))
        server, port = self.serve()
        self.assertEqual(port, "50009")
        self.output(*BRIEF, "--connect", SERVER, "--wait", "send-latency")
        self.finish(server, 0)

    def test_options_for_the_other_role(self):
        for words, cause in {
            "--server --json": "give the rest to the client",
            "--server send-latency": "give the rest to the client",
            f"--server --connect {SERVER}": "give the rest to the client",
            f"--bind {SERVER}": "--bind needs --server",
            "--port 1": "--port needs",
            "--server --port 65536": "--port 65536: give",
            f"--connect {SERVER} --second-env A=B": "set the variable there",
        }.items():
            with self.subTest(words):
                self.assert_fails(run("bench", *words.split()), 2, cause)


if __name__ == "__main__":
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    unittest.main()
