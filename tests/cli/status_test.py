"""`dapple status`, looking at puppet.c."""

import os
import random
import resource
import shutil
import signal
import struct
import subprocess
import time
import unittest
from pathlib import Path

from harness import HELPERS, NOBODY, PATIENCE_S, SOMEBODY, HostCase, as_user, needs_other_users, run

QUALIFIER = 7000


class Puppet:
    def __init__(self, process):
        self.process, self.pid = process, process.pid

    def do(self, *orders):
        for order in orders:
            print(order, file=self.process.stdin, flush=True)
            answer = self.process.stdout.readline()
            assert answer, self.process.stderr.read()
        return answer

    def stop(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED)

    def tables(self):
        return [file for file in Path(f"/proc/{self.pid}/fd").iterdir() if "dapple-status" in os.readlink(file)]


class Status(HostCase):
    program, puppet_options, options = HELPERS / "puppet", {}, {}

    def puppet(self, adapter="dapple", *words, launcher=(), **variables):
        options = ({"env": os.environ | variables} if variables else {}) | self.puppet_options
        return Puppet(self.start(*launcher, self.program, adapter, *words, stdin=subprocess.PIPE, **options))

    def join(self, server, client):
        client.do(f"call {QUALIFIER}")
        server.do("await-request", "accept", "await-event")
        client.do("await-event")

    def pair(self, *words):
        server, client = self.puppet(*words), self.puppet(*words)
        server.do(f"listen {QUALIFIER}")
        self.join(server, client)
        return server, client

    def adapter(self, puppet):
        (process,) = self.report("status", str(puppet.pid), **self.options)["processes"]
        (adapter,) = process["adapters"]
        return adapter

    def eventually(self, holds, pause=0.01):
        deadline = time.monotonic() + PATIENCE_S
        while not holds():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(pause)

    def assert_has(self, thing, **members):
        self.assertEqual({name: thing[name] for name in members}, members)

    def check_traffic(self, adapter, transport):
        server, client = self.pair(adapter)
        server.do("receive 2000", "receive 2000", "receive 2000")
        client.do("send 1536", "await-completion")
        server.do("await-completion")
        self.assert_has(self.adapter(server), name=adapter, listening=[QUALIFIER], partial=False)
        (passive,), (active,) = self.adapter(server)["connections"], self.adapter(client)["connections"]
        both = {"state": "connected", "peer": "127.0.0.1", "qualifier": QUALIFIER, "transport": transport}
        self.assert_has(passive, **both, passive=True, bytes_sent=0, bytes_received=1536, receives=2, receive_depth=8)
        self.assert_has(active, **both, passive=False, bytes_sent=1536, bytes_received=0, requests=0, request_depth=16)
        self.assertEqual(active["peer_pid"], None if transport == "mcm" else server.pid)
        return server, client


class AsOneUser(Status):
    def test_shared_memory_and_the_text(self):
        server, client = self.check_traffic("dapple", "shm")
        text = self.output("status")
        self.assertIn(f"Process {server.pid}, puppet\n  Adapter dapple at 127.0.0.1, listening on {QUALIFIER}\n", text)
        self.assertRegex(text, rf"connected +process {client.pid} +our {QUALIFIER} +shm +0 B +1\.5 KiB +0/16 +2/8\n")

    def test_tcp(self):
        self.check_traffic("dapple-tcp", "tcp")

    def test_libfabric(self):
        self.check_traffic("dapple-ofi-tcp", "ofi")

    def test_daemon_and_its_clients(self):
        daemon = self.start_daemon()
        server, client = self.check_traffic("dapple-mcm", "mcm")
        report = self.report("status")
        self.assert_has(report["mpxyd"], socket=str(daemon.socket), error=None)
        self.assert_has(report["mpxyd"]["counters"], adapter="dapple-tcp", clients=2)
        (share,) = [share for share in report["mpxyd"]["clients"] if share["pid"] == client.pid]
        self.assertGreaterEqual(share["bytes_out"], 1536)
        text = self.output("status", str(report["mpxyd"]["pid"]))
        self.assertRegex(text, rf"(?s)connected +\S+ at 127.0.0.1 .* tcp .*mpxyd at .*process {server.pid} +\d+ +1 +1 ")
        self.assertIsNone(self.report("status", str(client.pid))["mpxyd"])

    def test_shows_what_a_hung_program_waits_for(self):
        server, client = self.pair()
        client.do("send 8")
        self.eventually(lambda: self.adapter(server)["connections"][0]["waits_for_receive"])
        client.do(f"call {QUALIFIER}")
        server.do("await-request", "deadlock")
        client.stop()
        self.assertEqual([c["state"] for c in self.adapter(server)["connections"]], ["unanswered", "connected"])
        self.assertEqual([(c["state"], c["requests"]) for c in self.adapter(client)["connections"]], [("connected", 1), ("connecting", 0)])
        self.assertRegex(self.output("status"), r"(?s)a message waits for a receive.*puppet \(stopped\)")

    def test_why_connections_ended(self):
        server, client = self.pair()
        for first, second in [
            (["disconnect", "await-event"], ["await-event"]),
            (["free"], ["await-event"]),
            (["write-without-key 8", "await-event"], ["await-event"]),
        ]:
            client.do(*first)
            server.do(*second)
            self.join(server, client)
        server.do("receive 1")
        client.do("send 100", "await-event", f"call {QUALIFIER}")
        server.do("await-event", "await-request", "reject")
        client.do("await-event", f"call {QUALIFIER + 1}", "await-event")
        self.join(server, client)
        reasons = [ending["reason"] for ending in reversed(self.adapter(server)["ended"])]
        self.assertEqual(reasons, ["peer-disconnected", "peer-disconnected", "transfer-refused", "receive-failed"])
        server.process.kill()
        client.do("await-event")
        ended = self.adapter(client)["ended"][::-1]
        self.assertEqual(
            [ending["reason"] for ending in ended],
            ["disconnected", "freed", "request-failed", "request-failed", "rejected", "no-listener", "broken"],
        )
        self.assertIn("DAT_DTO_ERR_REMOTE_ACCESS", ended[2]["text"])
        self.assert_has(ended[-1], peer_pid=server.pid, transport="shm", state="connected")
        self.assertEqual(ended[-1]["text"], "it broke: the peer went without disconnecting, as when its process dies")
        self.assertRegex(self.output("status"), r"s ago +127.0.0.1 +its 7001 +while connecting, nothing listens")

    def test_only_the_last_sixteen_are_kept(self):
        os.environ["DAPPLE_CONNECT_RETRY_MS"] = "0"
        client = self.puppet()
        for qualifier in range(QUALIFIER, QUALIFIER + 20):
            client.do(f"call {qualifier}", "await-event")
        adapter = self.adapter(client)
        self.assertEqual([ending["qualifier"] - QUALIFIER for ending in adapter["ended"]], list(range(19, 3, -1)))
        self.assert_has(adapter, connections=[], idle_endpoints=20)

    def test_busy_program(self):
        server, client = self.pair()
        client.do("busy")
        for _ in range(5):
            self.assertEqual([connection["state"] for connection in self.adapter(client)["connections"]], ["connected"])
        client.do("disconnect")

    def test_shared_receives(self):
        server, client = self.puppet(), self.puppet()
        server.do("srq 5", f"listen {QUALIFIER}")
        self.join(server, client)
        client.do("send 8")
        self.eventually(lambda: self.adapter(server)["connections"][0]["waits_for_receive"])
        server.do("receive 8", "await-completion", "receive 8", "receive 8", "resize-srq 7")
        (connection,) = self.adapter(server)["connections"]
        self.assert_has(connection, shared_receives=True, receives=2, receive_depth=7, waits_for_receive=False, bytes_received=8)

    @unittest.skipIf("GCOV_ERROR_FILE" in os.environ, "gcov's counts would meet the limit too")
    def test_programs_that_may_write_no_file(self):
        os.environ["TMPDIR"] = str(self.folder / "absent")  # Or ThreadSanitizer writes a file there.
        self.puppet_options = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))}
        server, client = self.check_traffic("dapple-tcp", "tcp")
        server.stop()
        self.assertEqual([table.stat().st_size for table in server.tables()], [0])
        self.assertEqual(self.adapter(server)["connections"][0]["receives"], 2)

    def test_endpoints_beyond_the_table_still_work(self):
        server, client = self.puppet(), self.puppet()
        server.do(f"listen {QUALIFIER}")
        client.do("endpoints 65535")
        self.assert_has(self.adapter(client), idle_endpoints=65535, partial=False)
        self.join(server, client)
        server.do("receive 8")
        client.do("send 8", "await-completion")
        self.assert_has(self.adapter(client), connections=[], partial=True)
        client.do("free")
        self.assertFalse(self.adapter(client)["partial"])

    def test_forked_child_and_closed_adapter_show_nothing(self):
        server, client = self.pair()
        child = int(client.do("fork"))
        self.addCleanup(os.kill, child, signal.SIGKILL)
        self.assertEqual(len(self.adapter(client)["connections"]), 1)
        server.do("close")
        self.assertEqual([process["pid"] for process in self.report("status")["processes"]], [client.pid])
        self.assert_fails(run("status", str(child)), 1, "has no adapter")
        for pid in child, server.pid:
            self.assertNotIn("dapple-status", Path(f"/proc/{pid}/maps").read_text())
        self.assertEqual(server.tables(), [])

    def test_nothing_to_show(self):
        self.assertIn("None of your programs", self.output("status"))
        self.assert_fails(run("status", "999999"), 1, "no such process")
        self.assert_fails(run("status", str(os.getpid())), 1, "has no adapter")
        for words in ["0"], ["x"], ["1", "2"], ["9" * 30]:
            self.assert_fails(run("status", *words), 2, "give one process ID")

    def test_a_programs_name_stays_text(self):
        self.program = self.folder / "a) T \x1b[2J\n"
        self.program.symlink_to(HELPERS / "puppet")
        self.puppet().do(f"listen {QUALIFIER}")
        self.assert_has(self.report("status")["processes"][0], name=self.program.name, stopped=False)
        self.assertIn("a) T \\x1b[2J\\x0a\n", self.output("status"))

    def test_damaged_table_harms_neither_command_nor_program(self):
        server, client = self.pair()
        client.do(f"call {QUALIFIER + 1}", "await-event")
        (path,) = client.tables()
        table = os.open(path, os.O_RDWR)
        self.addCleanup(os.close, table)
        sound = os.pread(table, 2560, 0)
        self.assertRaises(PermissionError, os.ftruncate, table, 0)

        os.pwrite(table, struct.pack("I", 99), 0)
        done = run("status")
        self.assertEqual((done.returncode, done.stderr), (1, ""))
        self.assertRegex(done.stdout, "(?s)listening on.*another version")

        chance = random.Random(1)
        for _ in range(15):
            os.pwrite(table, sound, 0)
            for place in chance.sample(range(4, len(sound), 4), 60):
                os.pwrite(table, struct.pack("I", chance.choice([0, 1, 5, 2**32 - 1, chance.getrandbits(32)])), place)
            self.output("status", str(client.pid))
        self.join(server, client)
        client.do("send 8", "free", "close")


@needs_other_users
class AsOrdinaryUsers(Status):
    def setUp(self):
        super().setUp()
        command = self.copy_of_dapple()
        self.program = shutil.copy(HELPERS / "puppet", self.folder)
        self.puppet_options = as_user(NOBODY) | {"env": os.environ | {"LD_LIBRARY_PATH": str(command.parent.parent / "lib")}}
        self.options = as_user(NOBODY) | {"command": command}
        self.stranger = as_user(SOMEBODY) | {"command": command}

    def test_only_the_user_and_root_see_a_program(self):
        server, client = self.check_traffic("dapple", "shm")
        self.assertEqual(len(self.report("status")["processes"]), 2)
        self.assertEqual(self.report("status", **self.stranger)["processes"], [])
        self.assert_fails(run("status", str(server.pid), **self.stranger), 1, "another user's")

    def test_only_root_sees_one_that_is_not_dumpable(self):
        puppet = self.puppet()
        puppet.do("hide")
        self.assert_fails(run("status", str(puppet.pid), **self.options), 1, "not dumpable")
        self.assertEqual(len(self.report("status")["processes"]), 1)

    def test_program_in_namespaces_of_its_own(self):
        words = "unshare", "--map-root-user", "--net", "--ipc", "--mount", "--pid", "--mount-proc", "--kill-child"
        puppet = Puppet(self.start(*words, self.program, "dapple-shm", stdin=subprocess.PIPE, **self.puppet_options))
        puppet.do(f"listen {QUALIFIER}")
        (process,) = self.report("status", **self.options)["processes"]
        self.assertEqual(process["adapters"][0]["listening"], [QUALIFIER])

    def test_daemons_counters_are_its_own(self):
        self.start_daemon()
        self.assertIn("only its own user", self.report("status", **self.stranger)["mpxyd"]["error"])


if __name__ == "__main__":
    unittest.main(verbosity=2)
