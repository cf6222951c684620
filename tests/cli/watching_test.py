"""What `dapple status` and DAPPLE_LOG_DIR show of a job: its peers, their traffic, and the health of its links."""

import datetime
import json
import os
import re
import resource
import socket
import time
import unittest

from harness import COMMAND, PATIENCE_S, plain_tree_only, run, run_tests
from hosts import Network
from status_test import QUALIFIER, Status

MIB = 1 << 20


class Watching(Status):
    def connection(self, puppet):
        (connection,) = self.adapter(puppet)["connections"]
        return connection

    def test_what_peers_write_and_read_is_counted_once(self):
        self.start_daemon()
        writes, reads = [8, 8, 3000, 3 * MIB], [8, 2 * MIB + 1]
        for words in ["dapple-shm"], ["dapple-shm", "mapped"], ["dapple-tcp"], ["dapple-mcm"]:
            with self.subTest(words):
                server, client = self.pair(*words)
                server.do("receive 8")
                for order in *(f"write {size}" for size in writes), *(f"read {size}" for size in reads), "write-immediate 100000":
                    client.do(order, "await-completion")
                server.do("await-completion")
                written, read = sum(writes) + 100000, sum(reads)
                self.assert_has(self.connection(server), bytes_peer_wrote=written, bytes_received=written, bytes_peer_read=read, bytes_sent=read)
                self.assert_has(self.connection(client), bytes_peer_wrote=0, bytes_sent=written, bytes_peer_read=0, bytes_received=read)
                server.do("close")

    def test_a_stopped_program_shows_what_is_written_through_a_mapping(self):
        server, client = self.pair("dapple-shm", "mapped")
        client.do("write 8", "await-completion")
        server.stop()
        client.do("write 16", "await-completion", "write 5000", "await-completion")
        self.assertEqual(self.connection(server)["bytes_received"], 5024)

    def test_a_refused_transfer_has_its_cause(self):
        self.start_daemon()
        for adapter in "dapple-shm", "dapple-tcp", "dapple-mcm":
            server, client = self.pair(adapter)
            for orders, cause in (["write-without-key 8"], "an unknown memory key"), ([f"shift {4 * MIB}", "read 8"], "an access outside its region"):
                with self.subTest(adapter=adapter, cause=cause):
                    client.do(*orders, "await-event")
                    server.do("await-event")
                    self.assert_has(self.adapter(server)["ended"][0], reason="transfer-refused", text=f"a transfer of the peer's was refused here: {cause}")
                    self.join(server, client)
            server.do("close")

    def test_a_refused_call_has_its_cause(self):
        self.puppet("dapple-tcp").do(f"listen {QUALIFIER}")
        client = self.puppet("dapple-tcp", HOME=str(self.folder))
        client.do(f"call {QUALIFIER}", "await-event")
        self.assertIn("the listener has another key", self.adapter(client)["ended"][0]["text"])

    def test_peers_have_a_rank_and_a_host_only_in_private(self):
        batch = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1"}
        for adapter, host in ("dapple-shm", None), ("dapple-tcp", socket.gethostname()), ("dapple-iwarp", None):
            with self.subTest(adapter):
                server = self.puppet(adapter, SLURM_PROCID="0", SLURM_STEP_NUM_TASKS="9")
                client = self.puppet(adapter, OMPI_COMM_WORLD_RANK="7", OMPI_COMM_WORLD_SIZE="9", **batch)
                server.do(f"listen {QUALIFIER}")
                self.join(server, client)
                for puppet, peer, rank in (server, client, 7), (client, server, 0):
                    known = adapter != "dapple-iwarp"
                    self.assert_has(self.connection(puppet), peer_host=host, peer_pid=peer.pid if known else None, peer_rank=rank if known else None)
                self.assertIn(f"Process {client.pid}, puppet, rank 7\n", self.output("status", str(client.pid)))
                server.do("close")

    def test_a_rank_needs_a_job_that_has_it(self):
        for variables in {"SLURM_PROCID": "0"}, {"PMI_RANK": "2", "PMI_SIZE": "2"}, {"PMI_RANK": "-1", "PMI_SIZE": "2"}:
            puppet = self.puppet(**variables)
            puppet.do("aim 1")
            self.assertIsNone(self.report("status", str(puppet.pid))["processes"][0]["rank"])

    def far_pair(self, name="far", **variables):
        host = Network(self).add_host(name)
        server, client = self.puppet(launcher=host.launcher, PMI_RANK="3", PMI_SIZE="4", **variables), self.puppet(**variables)
        server.do(f"listen {QUALIFIER}")
        client.do(f"aim {int.from_bytes(socket.inet_aton(host.address))}")
        self.join(server, client)
        return host, server, client

    def test_a_peers_name_stays_text(self):
        _, server, client = self.far_pair('a"b\\\x1b[2J\n')
        self.assertEqual(self.connection(client)["peer_host"], 'a"b\\?[2J?')
        self.assertIn(f'rank 3, a"b\\?[2J?[{server.pid}] at 10.1.0.1 ', self.output("status"))
        self.assertIn(r'peer_host="a\"b\\?[2J?"', self.output("status", "--prometheus"))

    @plain_tree_only
    def test_stalls(self):
        """All three at once, as each takes seconds."""
        host, server, client = self.far_pair(DAPPLE_PEER_TIMEOUT_MS="600000")
        for puppet in server, client:
            self.assert_has(self.connection(puppet)["tcp"], stalled=None)
            self.assertGreater(self.connection(puppet)["tcp"]["rtt_us"], 0)
        self.assertEqual(self.connection(client)["tcp"]["address"], host.address)
        idle, stopped, writer = self.puppet("dapple-tcp"), self.puppet("dapple-tcp"), self.puppet("dapple-tcp")
        stopped.do(f"listen {QUALIFIER}")
        self.join(stopped, idle)
        self.join(stopped, writer)
        stopped.stop()
        writer.do(*[f"write {4 * MIB}"] * 12)
        host.filter("drop")
        client.do("write 8")
        self.eventually(lambda: self.connection(client)["tcp"]["stalled"] == "no-answer", pause=0.2)
        self.eventually(lambda: self.connection(writer)["tcp"]["stalled"] == "not-reading", pause=0.2)
        self.assertIsNone(self.connection(idle)["tcp"]["stalled"])
        tcp = self.connection(client)["tcp"]
        self.assertTrue(tcp["heard_ms"] >= 2000 and tcp["retransmissions"] >= 2, tcp)
        self.assertRegex(self.output("status"), r"stalled +rank 3, far.* \d+\.\d s ago +[\d.]+ [um]?s +\d+  the peer's host does not answer\n")
        self.assertRegex(self.output("status", "--prometheus"), rf'dapple_stalled{{pid="{client.pid}",.*peer_rank="3"}} 1\n')

    def test_watch_gives_rates_and_ends_with_its_process(self):
        server, client = self.pair()
        watcher = self.start(COMMAND, "status", "--watch=0.1", "--json", str(server.pid))

        def frame():
            text = "".join(iter(watcher.stdout.readline, "}\n")) + "}"
            return json.loads(text)["processes"][0]["adapters"][0]["connections"][0]

        self.assert_has(frame(), received_per_s=None)
        self.assert_has(frame(), received_per_s=0)
        client.do("write 5000")
        while not (moved := frame())["bytes_received"]:
            self.assertEqual(moved["received_per_s"], 0)
        self.assertTrue(0 < moved["received_per_s"] <= 5000 / 0.1 and moved["sent_per_s"] == 0, moved)
        self.assert_has(frame(), received_per_s=0, bytes_received=5000)

        screen = self.start(COMMAND, "status", "--watch=0.1", str(server.pid))
        self.assertRegex("".join(screen.stdout.readline() for _ in range(6)), r"(?s)^\nAt \d\d:\d\d:\d\d\n.*Received +Sent/s +Received/s +Requests")
        server.do("close")
        for process in watcher, screen:
            self.assertEqual((process.communicate(timeout=PATIENCE_S)[1], process.returncode), ("", 0))
        for words in ["--watch=0"], ["--watch=nan"], ["--watch=1x"], ["--prometheus", "--watch"], ["--prometheus", "--json"]:
            self.assert_fails(run("status", *words), 2, "--watch")

    def test_prometheus(self):
        self.assertEqual(self.output("status", "--prometheus"), "")
        self.start_daemon()
        server, client = self.pair("dapple-tcp")
        for _ in range(2):
            client.do("disconnect", "await-event")
            server.do("await-event")
            self.join(server, client)
        client.do("write 1536", "await-completion")
        values, described = {}, []
        for line in self.output("status", "--prometheus").splitlines():
            if match := re.fullmatch(r"# (?:HELP (\w+) [^\\]+|TYPE (\w+) (?:counter|gauge|untyped))", line):
                described.append(match[1] or match[2])
                continue
            name, labels, value = re.fullmatch(r'(\w+)\{((?:\w+="(?:[^"\\]|\\.)+",?)+)\} (\S+)', line).groups()
            self.assertEqual((described[-2:], described.count(name)), ([name, name], 2))
            self.assertNotIn((name, labels), values)
            values[name, labels] = float(value)
        own = f'pid="{server.pid}",program="puppet",adapter="dapple-tcp"'
        self.assertEqual(values["dapple_connections", own + ',state="connected"'], 1)
        self.assertEqual(values["dapple_recent_endings", own + ',reason="peer-disconnected"'], 2)
        self.assertEqual([value for (name, labels), value in values.items() if name == "dapple_received_bytes_total" and own in labels], [1536])
        self.assertEqual(values["dapple_mpxyd", 'counter="clients"'], 0)

    def log_of(self, process, folder="logs"):
        return self.folder / folder / f"{socket.gethostname()}.{process.pid}.log"

    def test_the_log_outlives_its_process(self):
        os.environ |= {"DAPPLE_LOG_DIR": str(self.folder / "logs"), "PMI_RANK": "1", "PMI_SIZE": "2"}
        began = int(time.time())
        server, client = self.pair("dapple-tcp")
        client.do("write-without-key 8", "await-event")
        server.do("await-event")
        server.process.kill()
        times, lines = zip(*(line.split(" ", 1) for line in self.log_of(server).read_text().splitlines()))
        self.assertTrue(all(began <= datetime.datetime.fromisoformat(each).timestamp() <= time.time() for each in times), times)
        peer = f"rank 1, {socket.gethostname()}[{client.pid}]"
        self.assertRegex(lines[0], r"^rank 1, .* \(puppet\) opens dapple-tcp of Dapple \d")
        self.assertEqual(
            lines[1:],
            (
                f"TCP peer 127.0.0.1 ({peer}) is disconnected for an unknown memory key",
                f"the connection with {peer} at 127.0.0.1 on our qualifier 7000 by tcp ended: a transfer of the peer's was refused here: an unknown memory key",
            ),
        )
        self.assertIn("DAT_DTO_ERR_REMOTE_ACCESS", self.log_of(client).read_text())
        self.assertEqual(self.log_of(client).stat().st_mode & 0o777, 0o600)

        failed = self.puppet("nonesuch").process
        failed.wait(PATIENCE_S)
        self.assertIn("nonesuch: no such adapter", self.log_of(failed).read_text())

    def test_a_log_that_cannot_be_kept_harms_nothing(self):
        victim = self.folder / "victim"
        victim.touch()
        for link in "ln -s", "ln":
            plant = "sh", "-c", f'{link} victim "$(uname -n).$$.log" && exec "$@"', "sh"
            self.puppet_options = {"cwd": self.folder}
            puppet = self.puppet(launcher=plant, DAPPLE_LOG_DIR=str(self.folder))
            puppet.do(f"listen {QUALIFIER}", "close")
            self.assertIn("cannot keep a log in DAPPLE_LOG_DIR", puppet.process.stderr.readline())
        self.assertEqual(victim.read_text(), "")

    @unittest.skipIf("GCOV_ERROR_FILE" in os.environ, "gcov's counts would meet the limit too")
    def test_the_log_keeps_within_the_limit_on_files(self):
        self.output("key")
        self.puppet_options = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))}
        puppet = self.puppet("dapple-tcp", DAPPLE_LOG_DIR=str(self.folder / "logs"), DAPPLE_CONNECT_RETRY_MS="0", TMPDIR=str(self.folder / "absent"))
        puppet.do(*[f"call {QUALIFIER}", "await-event"] * 3)
        self.assertEqual(self.log_of(puppet).stat().st_size, 100)


if __name__ == "__main__":
    run_tests(with_threads=["Watching.test_what_peers_write_and_read_is_counted_once", "Watching.test_the_log_outlives_its_process"])
