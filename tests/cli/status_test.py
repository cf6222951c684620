"""`dapple status`, looking at puppet.c."""

import fcntl
import os
import random
import shutil
import signal
import socket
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

    def holdings(self):
        return [len(os.listdir(f"/proc/{self.pid}/{what}")) for what in ("fd", "task")]

    def doors(self):
        return sorted({word for word in Path("/proc/net/unix").read_text().split() if f"-status-{self.pid}-" in word})


class Status(HostCase):
    program, flags, puppet_options, options = HELPERS / "puppet", [], {}, {}

    def puppet(self, adapter="dapple"):
        return Puppet(self.start(self.program, adapter, *self.flags, stdin=subprocess.PIPE, **self.puppet_options))

    def join(self, server, client):
        client.do(f"call {QUALIFIER}")
        server.do("await-request", "accept", "await-event")
        client.do("await-event")

    def pair(self, adapter="dapple"):
        server, client = self.puppet(adapter), self.puppet(adapter)
        server.do(f"listen {QUALIFIER}")
        self.join(server, client)
        return server, client

    def adapter(self, puppet):
        (process,) = self.report("status", str(puppet.pid), **self.options)["processes"]
        (adapter,) = process["adapters"]
        return adapter

    def eventually(self, holds):
        deadline = time.monotonic() + PATIENCE_S
        while not holds():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)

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
        self.assertEqual(active["peer_pid"], server.pid if transport == "shm" else None)
        return server, client

    def check_busy_program(self):
        server, client = self.pair()
        client.do("busy")
        for _ in range(5):
            adapter = self.adapter(client)
            self.assertEqual([connection["state"] for connection in adapter["connections"]], ["connected"])
        client.do("disconnect")


class FromOutside(Status):
    def test_shared_memory_and_the_text(self):
        server, client = self.check_traffic("dapple", "shm")
        text = self.output("status")
        self.assertIn(f"Process {server.pid}, puppet\n  Adapter dapple at 127.0.0.1, listening on {QUALIFIER}\n", text)
        self.assertRegex(text, rf"connected +process {client.pid} +our {QUALIFIER} +shm +0 B +1\.5 KiB +0/16 +2/8\n")

    def test_tcp(self):
        self.check_traffic("dapple-tcp", "tcp")

    def test_daemon_and_its_clients(self):
        daemon = self.start_daemon()
        server, client = self.check_traffic("dapple-mcm", "mcm")
        report = self.report("status")
        self.assert_has(report["mpxyd"], socket=str(daemon.socket), error=None)
        self.assert_has(report["mpxyd"]["counters"], adapter="dapple-tcp", clients=2)
        (share,) = [share for share in report["mpxyd"]["clients"] if share["pid"] == client.pid]
        self.assertGreaterEqual(share["bytes_out"], 1536)
        text = self.output("status", str(report["mpxyd"]["pid"]))
        self.assertRegex(text, rf"(?s)connected +127.0.0.1 .* tcp .*mpxyd at .*process {server.pid} +\d+ +1 +1 ")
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
        self.assertEqual(reasons, ["peer-disconnected", "peer-disconnected", "broken", "receive-failed"])
        server.process.kill()
        client.do("await-event")
        ended = self.adapter(client)["ended"][::-1]
        self.assertEqual(
            [ending["reason"] for ending in ended],
            ["disconnected", "freed", "request-failed", "request-failed", "rejected", "no-listener", "broken"],
        )
        self.assertIn("DAT_DTO_ERR_REMOTE_ACCESS", ended[2]["text"])
        self.assert_has(ended[-1], peer_pid=server.pid, transport="shm", state="connected")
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
        self.check_busy_program()

    def test_forked_child_and_closed_adapter_show_nothing(self):
        server, client = self.pair()
        child = int(client.do("fork"))
        self.addCleanup(os.kill, child, signal.SIGKILL)
        self.assertEqual(len(self.adapter(client)["connections"]), 1)
        server.do("close")
        self.assertEqual([process["pid"] for process in self.report("status")["processes"]], [client.pid])
        self.assertIn("No adapter is open", self.output("status", str(child)))

    def test_nothing_to_show(self):
        self.assertIn("None of your programs", self.output("status"))
        self.assert_fails(run("status", "999999"), 1, "no such process")
        self.assert_fails(run("status", str(os.getpid())), 1, "has not opened an adapter")
        for words in ["0"], ["x"], ["1", "2"], ["9" * 30]:
            self.assert_fails(run("status", *words), 2, "give one process ID")

    def test_a_programs_name_stays_text(self):
        self.program = self.folder / "a) T \x1b[2J\n"
        self.program.symlink_to(HELPERS / "puppet")
        self.puppet().do(f"listen {QUALIFIER}")
        self.assert_has(self.report("status")["processes"][0], name=self.program.name, stopped=False)
        self.assertIn("a) T \\x1b[2J\\x0a\n", self.output("status"))

    @needs_other_users
    def test_damaged_memory_is_survived(self):
        server, client = self.pair()
        numbers = [int(word, 0) for word in client.do("places").split()]
        *structs, node, layout = zip(numbers[::2], numbers[1::2])
        client.stop()
        memory = os.open(f"/proc/{client.pid}/mem", os.O_RDWR)
        self.addCleanup(os.close, memory)

        def status_with(words):
            saved = {address: os.pread(memory, 8, address) for address in words}
            for address, value in words.items():
                os.pwrite(memory, struct.pack("Q", value), address)
            done = run("status", str(client.pid))
            for address, value in saved.items():
                os.pwrite(memory, value, address)
            self.assertIn((done.returncode, done.stderr), [(0, ""), (1, "")])
            return done.stdout

        self.assertIn("another build", status_with({layout[0]: 1}))
        for wrong in node[0], 0, 2**64 - 1:
            self.assertIn("There are more", status_with({node[0]: wrong}))
        chance = random.Random(1)
        places = [start + offset for start, size in structs for offset in range(0, size, 8)]
        for _ in range(15):
            values = [0, 2**64 - 1, chance.getrandbits(64), chance.choice(places)]
            status_with({place: chance.choice(values) for place in chance.sample(places, len(places) // 6)})


@needs_other_users
class AsOrdinaryUsers(Status):
    def setUp(self):
        super().setUp()
        command = self.copy_of_dapple()
        self.program = shutil.copy(HELPERS / "puppet", self.folder)
        self.puppet_options = as_user(NOBODY) | {"env": os.environ | {"LD_LIBRARY_PATH": str(command.parent.parent / "lib")}}
        self.options = as_user(NOBODY) | {"command": command}
        self.stranger = as_user(SOMEBODY) | {"command": command}

    def in_child(self, user, job):
        """Runs the job as that user, and not dumpable. Returns its process ID."""
        child = os.fork()
        if child == 0:
            try:
                os.setgid(user)
                os.setuid(user)
                job()
                os._exit(0)
            finally:
                os._exit(1)
        return child

    def test_only_the_user_and_root_see_a_program(self):
        for flags in [], ["private"]:
            self.flags = flags
            with self.subTest(flags):
                server, client = self.check_traffic("dapple", "shm")
                self.assertEqual(len(self.report("status")["processes"]), 2)
                self.assertEqual(self.report("status", **self.stranger)["processes"], [])
                self.assert_fails(run("status", str(server.pid), **self.stranger), 1, "another user's")
                for puppet in server, client:
                    puppet.process.kill()
                    puppet.process.wait()

    def test_daemons_counters_are_its_own(self):
        self.start_daemon()
        self.assertIn("only its own user", self.report("status", **self.stranger)["mpxyd"]["error"])

    def test_door_answers_no_stranger_and_leaves_nothing(self):
        self.flags = ["private"]
        puppet = self.puppet()
        puppet.do(f"listen {QUALIFIER}")
        (door,) = puppet.doors()
        before = puppet.holdings()

        def knock(size):
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as caller:
                caller.settimeout(PATIENCE_S)
                caller.connect("\0" + door[1:])
                packet, files, _, _ = socket.recv_fds(caller, 100, 1)
                assert (len(packet), len(files)) == (size, size // 8)

        for user, size in (SOMEBODY, 0), (NOBODY, 8):
            self.assertEqual(os.waitpid(self.in_child(user, lambda: knock(size)), 0)[1], 0)
        self.eventually(lambda: puppet.holdings() == before)
        child = int(puppet.do("fork"))
        self.addCleanup(os.kill, child, signal.SIGKILL)
        puppet.do("close")
        self.eventually(lambda: not puppet.doors())

    def test_busy_program_behind_a_door(self):
        self.flags = ["private"]
        self.check_busy_program()

    def test_wrong_answers_are_refused(self):
        sealed = os.memfd_create("answer", os.MFD_ALLOW_SEALING)
        self.addCleanup(os.close, sealed)
        os.write(sealed, b"\xff" * 4096)
        fcntl.fcntl(sealed, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        answers = [(4096, [sealed]), (8192, [sealed]), (2**63, [sealed]), (4096, []), (4096, [1])]
        ready, announce = os.pipe()

        def answer_wrongly():
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as door:
                door.settimeout(PATIENCE_S)
                door.bind(f"\0dapple-status-{os.getpid()}-1")
                door.listen()
                os.write(announce, b"!")
                for size, files in answers:
                    socket.send_fds(door.accept()[0], [struct.pack("Q", size)], files)

        impostor = self.in_child(NOBODY, answer_wrongly)
        os.read(ready, 1)
        for _ in answers:
            done = run("status", str(impostor), **self.options)
            self.assertEqual((done.returncode, done.stderr), (1, ""))
            self.assertIn("another build", done.stdout)
        self.assertEqual(os.waitpid(impostor, 0)[1], 0)


if __name__ == "__main__":
    unittest.main(verbosity=2)
