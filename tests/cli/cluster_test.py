"""`dapple doctor --job` and `--peer`, on hosts that are namespaces, and among ranks that the test plays itself."""

import json
import os
import threading

from harness import COMMAND, PATIENCE_S, HostCase, plain_tree_only, run, run_tests
from hosts import Network


class Cluster(HostCase):
    def setUp(self):
        super().setUp()
        self.meeting = self.folder / "meeting"

    def hosts(self, count, networks=1):
        self.network = Network(self, networks)
        return [self.network.add_host(f"node{n + 1}", range(1, networks + 1)) for n in range(count)]

    def rank(self, host, rank, ranks, *words, **variables):
        environment = os.environ | {"PMI_RANK": str(rank), "PMI_SIZE": str(ranks)} | variables
        return self.start(*(host.launcher if host else ()), COMMAND, "doctor", "--job", self.meeting, *words, env=environment)

    def finish(self, process, status=0):
        output, errors = process.communicate(timeout=PATIENCE_S)
        self.assertEqual((process.returncode, errors), (status, ""), output)
        return output

    def job(self, hosts, *words, status=1, variables=None):
        """`variables` has some for each of some ranks."""
        ranks = [self.rank(host, n, len(hosts), *words, **(variables or {}).get(n, {})) for n, host in enumerate(hosts)]
        output = self.finish(ranks[0], status)
        self.assertEqual({self.finish(rank) for rank in ranks[1:]}, {""})
        self.assertEqual(list(self.meeting.iterdir()), [])
        return json.loads(output) if "--json" in words else output

    def verdicts(self, report, level="problem"):
        self.assertTrue(all(bool(finding["cure"]) == (finding["level"] != "ok") for finding in report["findings"]))
        return [(finding["check"], *finding.get("hosts", ())) for finding in report["findings"] if finding["level"] == level]

    def text(self, report, check):
        return "\n".join(f"{finding['text']}; {finding['cure']}" for finding in report["findings"] if finding["check"] == check)

    def failures(self, report):
        return {(call["from"], call["to"]) for call in report["calls"] if call["outcome"] != "ok"}


class RealRanks(Cluster):
    def test_a_sound_job_among_an_earlier_ones_files(self):
        a, b = self.hosts(2)
        self.meeting.mkdir()
        stale = {"leader": "gone", "member": "gone"}
        (self.meeting / "dapple-order-1").write_text(json.dumps(stale | {"step": 1, "body": {}}))
        (self.meeting / "dapple-order-2").write_text(json.dumps(stale | {"step": 5, "body": None}))
        (self.meeting / "dapple-answer-2").write_text(json.dumps(stale | {"step": 1, "body": {"host": "ghost"}}))
        (self.meeting / "dapple-answer-3").symlink_to(self.conf)
        report = self.job([a, a, b, a], "--json", status=0)
        self.assertEqual([(host["name"], host["ranks"]) for host in report["hosts"]], [("node1", [0, 1, 3]), ("node2", [2])])
        self.assertEqual(
            [(call["from"], call["to"], call["outcome"], call["path"], call["address"]) for call in report["calls"]],
            [("node1", "node1", "ok", "shm", None), ("node1", "node2", "ok", "tcp", b.address), ("node2", "node1", "ok", "tcp", a.address)],
        )
        self.assertTrue(all(call["mib_per_s"] > 0 and call["rtt_us"] > 0 for call in report["calls"]))
        self.assertEqual((self.text(report, "firewall"), self.conf.read_text()), ("", ""))

    @plain_tree_only
    def test_libfabric_is_tried_and_its_keys_are_compared(self):
        variables = {rank: {"DAPPLE_IA": "dapple-ofi-tcp"} for rank in range(3)}
        variables[2]["HOME"] = str(self.folder)
        report = self.job(self.hosts(3), "--json", variables=variables)
        good = [(call["from"], call["to"], call["path"]) for call in report["calls"] if call["outcome"] == "ok"]
        self.assertEqual(good, [("node1", "node2", "ofi"), ("node2", "node1", "ofi")])
        self.assertEqual(self.verdicts(report), [("key", "node3")])

    def test_another_key_and_the_text(self):
        text = self.job(self.hosts(3), variables={0: {"HOME": str(self.folder)}})
        self.assertRegex(text, r"\n +node1 +node2 +node3\n +node1 +- +FAILS +FAILS\n +node2 +FAILS +- +tcp [\d.]+\n")
        self.assertRegex(text, rf"\nproblem  node1: the key's fingerprint is \S+ \({self.folder}/.dapple/key\), but \S+ on node2 and node3\n +Cure: give")
        self.assertIn("\n1 problem, ", text)

    @plain_tree_only
    def test_firewalls(self):
        hosts = self.hosts(4)
        hosts[1].filter("tcp flags syn / syn,ack drop")
        hosts[3].filter("tcp flags syn / syn,ack reject with tcp reset", "output")
        report = self.job(hosts, "--json", "--timeout=12")
        self.assertEqual(self.verdicts(report), [("firewall", "node2"), ("firewall", "node4")])
        self.assertRegex(self.text(report, "firewall"), r"node2: no call comes in .*DAPPLE_PORTS.*\nnode4: no call gets out")
        self.assertEqual(self.failures(report), {("node1", "node2"), ("node3", "node2"), ("node4", "node1"), ("node4", "node2"), ("node4", "node3")})

    @plain_tree_only
    def test_a_firewall_that_lets_in_only_free_ports(self):
        hosts = self.hosts(2)
        hosts[1].filter("tcp flags syn / syn,ack tcp dport < 32768 reject")
        self.assertIn(("firewall", "node2"), self.verdicts(self.job(hosts, "--json", status=0), "warning"))

    @plain_tree_only
    def test_a_firewall_everywhere_and_its_cure(self):
        hosts = self.hosts(2)
        for host in hosts:
            host.filter("tcp flags syn / syn,ack tcp dport != 20000-20099 reject")
        self.assertEqual(self.verdicts(self.job(hosts, "--json")), [("firewall", "node1", "node2")])
        ports = {"DAPPLE_PORTS": "20000-20099"}
        self.assertEqual(self.verdicts(self.job(hosts, "--json", variables={0: ports})), [("ports", "node2")])
        self.job(hosts, status=0, variables={0: ports, 1: ports})

    @plain_tree_only
    def test_the_wrong_network(self):
        hosts = [*self.hosts(2, networks=2), self.network.add_host("node3", [2])]
        report = self.job(hosts, "--json", status=0)
        self.assertIn(("network", "node3"), self.verdicts(report, "warning"))
        self.assertIn("reached on 10.2.0.0/24 (eth2), where most hosts prefer 10.1.0.0/24 (eth1)", self.text(report, "network"))
        for host in hosts[:2]:
            host.run("ip", "link", "delete", "eth2")
        report = self.job(hosts, "--json")
        self.assertEqual(self.verdicts(report), [("network", "node3")])
        self.assertIn("node3 has 10.2.0.0/24, and node", self.text(report, "network"))

    @plain_tree_only
    def test_a_link_that_loses_large_packets(self):
        hosts = self.hosts(3)
        for hook in "input", "output":
            hosts[2].filter("meta length > 1000 drop", hook)
        self.assertEqual(self.verdicts(self.job(hosts, "--json", "--timeout=12")), [("mtu", "node3")])

    @plain_tree_only
    def test_a_slow_link(self):
        hosts = self.hosts(3)
        hosts[2].run("tc", "qdisc", "add", "dev", "eth1", "root", "tbf", "rate", "8mbit", "burst", "16k", "limit", "1m")
        report = self.job(hosts, "--json", status=0)
        self.assertRegex(self.text(report, "slow"), r"node3: slow (to send|both ways)")
        self.assertLess(max(call["mib_per_s"] for call in report["calls"] if call["from"] == "node3"), 2)

    def test_an_adapter_that_one_rank_lacks_and_its_own_warnings(self):
        report = self.job([None] * 3, "--json", variables={1: {"DAPPLE_IA": "nonesuch"}, 2: {"DAPPLE_SPIN_US": "x"}})
        self.assertEqual([(f["check"], f["level"], f["ranks"]) for f in report["findings"] if f["check"] in ("adapter", "variable")], [("adapter", "problem", [1]), ("variable", "warning", [2])])
        self.assertRegex(self.text(report, "adapter"), "^rank 1 on .*: nonesuch cannot be used")

    @plain_tree_only
    def test_ranks_that_never_come(self):
        self.meeting.mkdir()
        orphan = self.start(COMMAND, "doctor", "--job", self.folder / "elsewhere", "--rank", "1/2", "--timeout=1")
        report = self.report("doctor", "--job", self.meeting, "--rank", "0/5", "--timeout=1", status=1)
        self.assertIn("ranks 1-4: never came within 1 s", self.text(report, "absent"))
        self.assertEqual(list(self.meeting.iterdir()), [])
        self.assertIn("no word from rank 0 for 2 s", orphan.communicate(timeout=PATIENCE_S)[1])
        self.assertEqual(orphan.returncode, 1)

    def test_by_hand(self):
        a, b = self.hosts(2)

        def call(status, host=b.address, **variables):
            caller = self.start(*a.launcher, COMMAND, "doctor", "--json", "--peer", host, env=os.environ | variables)
            return json.loads(self.finish(caller, status))

        self.assertIn("--listen", self.text(call(1), "absent"))
        self.assertEqual(self.verdicts(call(1, "10.9.0.1")), [("network",)])
        waiter = self.start(*b.launcher, COMMAND, "doctor", "--listen")
        self.assertIn("dapple doctor --peer node2", waiter.stdout.readline())
        self.assertEqual(self.verdicts(call(1, HOME=str(self.folder))), [("key",)])
        b.filter("tcp flags syn / syn,ack tcp dport != 18516 reject")
        report = call(1)
        self.assertEqual((self.verdicts(report), self.failures(report)), ([("firewall", "node2")], {("node1", "node2")}))
        self.assertIn("The other doctor has the report", waiter.communicate(timeout=PATIENCE_S)[0])
        self.assertEqual(waiter.returncode, 0)

    def test_wrong_command_lines(self):
        for words, cause in {
            "--job x": "no launcher",
            "--job x --rank 2/2": "--rank 2/2: give",
            "--job x --rank 1": "--rank 1: give",
            "--job x --listen": "go alone",
            "--peer x program": "go alone",
            "--listen --json": "give --json to",
            "--rank 0/1": "--rank needs --job",
            "--listen --timeout 0": "--timeout 0: give",
            "--listen --port 65536": "--port 65536: give",
        }.items():
            with self.subTest(words):
                self.assert_fails(run("doctor", *words.split()), 2, cause)
        self.assert_fails(run("doctor", "--job", self.folder / "a/b", "--rank", "0/1"), 1, "name a folder")


class PlayedRanks(Cluster):
    """Rank 0 is real, and has no adapter, so it takes part in no call. Each of the others is a host, whose port is its rank."""

    def play(self, ranks, call, *words, card=lambda rank: {}, status=1, silent=()):
        self.meeting.mkdir(exist_ok=True)
        self.letters, stop = 0, threading.Event()

        def answer(rank, order):
            if order["step"] > 1:
                results = [{"stage": 4, "path": "tcp", "rtt_us": 20, "mib_per_s": 1000} | call(rank, each["port"]) for each in order["body"]["call"]]
                return {"results": [result if order["body"]["measure"] else result | {"mib_per_s": None} for result in results]}
            usual = {"version": self.version, "host": f"n{rank}", "host_id": str(rank), "ports": "unset", "listener": {"port": rank}}
            return usual | {"networks": [{"interface": "eth0", "address": "10.1.0.1", "subnet": "10.1.0.0/16"}]} | card(rank)

        def serve():
            while not stop.wait(0.005):
                for path in self.meeting.glob("dapple-order-*"):
                    if path.suffix:
                        continue
                    rank, order = int(path.name.split("-")[-1]), json.loads(path.read_text())
                    path.unlink()
                    self.letters += 1
                    if order["body"] is not None and not (rank in silent and order["step"] > 1):
                        (self.meeting / f"dapple-answer-{rank}").write_text(json.dumps(order | {"member": "m", "body": answer(rank, order)}))

        self.version = self.output("--version").split()[1]
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            output = self.finish(self.rank(None, 0, ranks, "--ia", "nonesuch", *words), status)
        finally:
            stop.set()
            thread.join()
        if "--json" not in words:
            return output
        report = json.loads(output)
        report["findings"] = [finding for finding in report["findings"] if finding.get("ranks") != [0]]
        return report

    @plain_tree_only
    def test_hundreds_of_hosts(self):
        def call(caller, callee):
            if 7 in (caller, callee) or callee == 100 or (caller, callee) == (50, 51) or callee == 60:
                return {"stage": 1, "cause": "no answer"}
            return {"mib_per_s": 90} if 150 in (caller, callee) or caller == 20 or (caller, callee) == (30, 31) else {}

        report = self.play(201, call, "--json", card=lambda rank: {"version": "0.0.9"} if rank == 60 else {})
        self.assertEqual(self.verdicts(report), [("version", "n60"), ("firewall", "n100"), ("firewall", "n7"), ("connection", "n50", "n51")])
        self.assertEqual(self.verdicts(report, "warning"), [("slow", "n150"), ("slow", "n20"), ("slow", "n30", "n31")])
        self.assertIn("n20: slow to send (from n20 to n", self.text(report, "slow"))
        self.assertEqual(len(report["calls"]), 3 * 200)
        self.assertLess(self.letters, 25 * 200)

    def test_many_hosts_get_a_summary(self):
        text = self.play(21, lambda caller, callee: {"stage": 1} if callee % 2 else {})
        self.assertIn("problem  n1, n3, n5 and 7 more: no call comes in", text)
        self.assertLess(len(text.splitlines()), 15)

    def test_a_moment_of_load_is_no_slow_link(self):
        rates = iter([1000, 10, 1000])
        report = self.play(4, lambda *pair: {"mib_per_s": next(rates)} if pair == (1, 2) else {}, "--json")
        self.assertEqual((self.verdicts(report, "warning"), list(rates)), ([], []))

    @plain_tree_only
    def test_a_rank_that_falls_silent(self):
        report = self.play(4, lambda *pair: {}, "--json", "--timeout=3", silent=[2])
        self.assertEqual(self.verdicts(report), [("lost", "n2")])

    def test_what_ranks_say_stays_text_and_may_be_nonsense(self):
        def card(rank):
            return {"host": "\x1b[2J", "networks": [7, {"subnet": []}], "findings": [1, {"level": "problem"}] * (rank == 3), "key": rank}

        nonsense = {(1, 2): {"stage": 99, "cause": "\x07"}, (2, 1): {"mib_per_s": -1, "path": {}}, (1, 3): {"rtt_us": "x", "mib_per_s": 1e308}}
        text = self.play(4, lambda *pair: nonsense.get(pair, {}), card=card)
        self.assertRegex(text, r"\\x1b\[2J +\\x1b\[2J#2 +\\x1b\[2J#3\n")
        self.assertNotRegex(text, "[\x07\x1b]")


if __name__ == "__main__":
    run_tests(with_threads=["RealRanks.test_a_sound_job_among_an_earlier_ones_files"])
