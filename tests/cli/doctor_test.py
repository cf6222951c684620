"""`dapple doctor`. Each finding is provoked, and where it can be, its cure is then tried."""

import json
import os
import random
import resource
import shlex
import shutil
import unittest
from pathlib import Path

from harness import BUILD, COMMAND, HELPERS, NOBODY, HostCase, as_user, needs_other_users, run

# No transfer follows, which saves time where the finding is about something else.
BRIEFLY = ["--ia", "nonesuch"]


def limit(which, soft):
    return {"preexec_fn": lambda: resource.setrlimit(which, (soft, resource.getrlimit(which)[1]))}


class Doctor(HostCase):
    def findings(self, *arguments, launcher=(), command=COMMAND, **options):
        first, *words = *launcher, command, "doctor", "--json", *arguments
        done = run(*words, command=first, **options)
        self.assertEqual(done.stderr, "")
        report = json.loads(done.stdout)
        levels = [finding["level"] for finding in report["findings"]]
        self.assertEqual((report["problems"], report["warnings"]), (levels.count("problem"), levels.count("warning")))
        self.assertEqual(done.returncode, "problem" in levels)
        for finding in report["findings"]:
            self.assertEqual(bool(finding["cure"]), finding["level"] != "ok", finding)
        return report["findings"]

    def expect(self, findings, check, level, text="", cure=""):
        matches = [f for f in findings if (f["check"], f["level"]) == (check, level) and text in f["text"]]
        self.assertTrue(matches, findings)
        self.assertIn(cure, matches[0]["cure"] or "")
        return matches[0]

    def add_port(self, device, state, layer):
        """As the kernel shows one. No device is behind it."""
        port = Path("/sys/class/infiniband", device, "ports/1")
        port.mkdir(parents=True)
        self.addCleanup(shutil.rmtree, "/sys/class/infiniband", ignore_errors=True)
        (port / "state").write_text(state + "\n")
        (port / "link_layer").write_text(layer + "\n")


class Network(Doctor):
    def on_host(self, addresses, *arguments, then=":", **options):
        """In a network namespace with the interfaces eth0, eth1 and so on, each with one of the addresses."""
        script = ["PATH=$PATH:/usr/sbin:/sbin", "ip link set lo up"]
        for n, address in enumerate(addresses):
            script += [
                f"ip link add eth{n} type veth peer name far{n}",
                f"ip address add {address} dev eth{n}" + " nodad" * (":" in address),
                f"ip link set far{n} addrgenmode none up; ip link set eth{n} up",
                f"until ip link show eth{n} | grep -q 'state UP'; do :; done",
            ]
        launcher = "unshare", "--net", "sh", "-ec", "; ".join([*script, then, 'exec "$@"']), "sh"
        return self.findings(*arguments or BRIEFLY, launcher=launcher, **options)

    def test_a_host_with_no_default_route_or_only_ipv6_is_well(self):
        for address in "192.0.2.1/24", "2001:db8::1/64":
            findings = self.on_host([address], "--ia", "dapple")
            self.expect(findings, "network", "ok", f"at {address} on eth0")
            self.expect(findings, "adapter", "ok", f"the address {address.partition('/')[0]}")
            self.expect(findings, "firewall", "note", cure="32768 to 60999")
            self.expect(findings, "transfer", "ok")

    def test_a_host_with_a_doubtful_address_alone(self):
        self.expect(self.on_host(["169.254.0.1/32"]), "network", "warning", "link-local")

    def test_a_network_that_does_not_fit_and_its_cure(self):
        addresses = [f"198.51.100.{32 * n + 1 + n}/27" for n in range(6)]
        self.expect(self.on_host(addresses), "network", "warning", "on eth5 does not fit", "DAPPLE_NETWORK=eth5")
        findings = self.on_host(addresses, env=os.environ | {"DAPPLE_NETWORK": "eth5"})
        self.assertEqual([f["level"] for f in findings if f["check"] == "network"], ["ok"])

    def test_a_network_that_the_host_lacks(self):
        findings = self.findings(env=os.environ | {"DAPPLE_NETWORK": "ib0"})
        self.expect(findings, "adapter", "problem", "DAPPLE_NETWORK", "ip address")

    def test_a_firewall(self):
        rules = "add table inet wall; add chain inet wall in { type filter hook input priority 0; }; "
        rules += "add rule inet wall in tcp dport != 50000-51000 drop"
        wall = f"echo 50000 51000 >/proc/sys/net/ipv4/ip_local_port_range; nft '{rules}'"
        self.expect(self.on_host(["192.0.2.1/24"], then=wall), "firewall", "warning", "port 1024", "50000 to 51000")


class Host(Doctor):
    def test_a_plain_host_is_well_and_ends_with_transfers(self):
        findings = self.findings()
        self.assertEqual([f for f in findings if f["level"] == "problem"], [])
        self.expect(findings[-2:], "transfer", "ok", "through dapple,")
        self.expect(findings[-2:], "transfer", "ok", "through dapple-tcp,")
        self.expect(findings, "mpxyd", "note", "not running", "start it")
        self.expect(findings, "network", "note", "other hosts cannot call", "bring up an interface")
        self.expect(findings, "shared-memory", "ok")

    def test_text_gives_cures_and_a_sum(self):
        done = run("doctor", *BRIEFLY)
        self.assertRegex(done.stdout, r"\nproblem  the adapter nonesuch cannot be used: .*\n {9}Cure: .*\n\n1 problem, ")
        self.assertIn(b"\x1b[1;31mproblem", self.on_terminal("doctor", *BRIEFLY))

    def test_wrong_variable(self):
        findings = self.findings(*BRIEFLY, env=os.environ | {"DAPPLE_SPIN_US": "lots"})
        self.expect(findings, "variable", "warning", "DAPPLE_SPIN_US=lots", "unset")

    def test_ports_and_locked_memory(self):
        low = limit(resource.RLIMIT_MEMLOCK, 64 << 10)
        self.expect(self.findings(*BRIEFLY, **low), "locked-memory", "note", "64 KiB", "ulimit -l")
        self.add_port("up0", "4: ACTIVE", "InfiniBand")
        self.add_port("unplugged0", "1: DOWN", "InfiniBand")
        self.add_port("unmanaged0", "2: INIT", "InfiniBand")
        self.add_port("roce0", "1: DOWN", "Ethernet")
        findings = self.findings(*BRIEFLY, **low)
        self.expect(findings, "locked-memory", "warning", "64 KiB", "ulimit -l")
        self.expect(findings, "port", "ok", "up0 port 1")
        self.expect(findings, "port", "warning", "unplugged0 port 1", "cable")
        self.expect(findings, "port", "warning", "unmanaged0 port 1", "subnet manager")
        self.expect(findings, "port", "warning", "roce0 port 1", "ip link set")

    def test_key(self):
        self.expect(self.findings(), "key", "ok", self.output("key").split()[-1])
        os.environ["DAPPLE_KEY_FILE"] = str(self.conf)
        self.expect(self.findings(), "key", "warning", "other users have access", "chmod 600")

    def test_few_descriptors(self):
        findings = self.findings(*BRIEFLY, **limit(resource.RLIMIT_NOFILE, 64))
        self.expect(findings, "descriptors", "warning", "only 64", "ulimit -n")

    @unittest.skipIf("GCOV_ERROR_FILE" in os.environ, "gcov's counts would meet the limit too")
    def test_a_limit_that_only_the_transfer_meets(self):
        findings = self.findings("--ia", "dapple-shm", **limit(resource.RLIMIT_FSIZE, 4096))
        self.expect(findings, "transfer", "problem", "ulimit -f")

    @unittest.skipIf("GCOV_ERROR_FILE" in os.environ, "gcov's counts would meet the limit too")
    def test_a_lack_of_shared_memory_is_not_hidden_by_tcp(self):
        findings = self.findings("--ia", "dapple", **limit(resource.RLIMIT_FSIZE, 0))
        self.expect(findings, "shared-memory", "warning", "uses TCP", "ulimit -f")
        self.expect(findings, "transfer", "ok")

    def test_wrong_data_fails_the_transfer(self):
        findings = self.findings("--ia", "dapple-shm", command=os.environ["COMMAND_WITH_WRONG_DATA"])
        self.expect(findings, "transfer", "problem", "wrong contents", "dapple bench")

    def test_filter_that_refuses_direct_copies(self):
        findings = self.findings("--ia", "dapple-shm", launcher=[HELPERS / "filtered", "refuse"])
        self.expect(findings, "direct-copies", "warning", "seccomp", "allow process_vm_readv")
        self.expect(findings, "transfer", "ok")

    def test_filter_that_kills_for_them(self):
        launcher = [HELPERS / "filtered", "kill"]
        self.expect(self.findings(*BRIEFLY, launcher=launcher), "direct-copies", "problem", "SIGSYS", "DAPPLE_SHM_DIRECT=0")
        cured = self.findings("--ia", "dapple-shm", launcher=launcher, env=os.environ | {"DAPPLE_SHM_DIRECT": "0"})
        self.assertEqual([f for f in cured if f["level"] == "problem"], [])

    @needs_other_users
    @unittest.skipIf(os.environ["SANITIZERS"], "they need to read their own process")
    def test_kernel_that_forbids_them(self):
        command = self.copy_of_dapple()
        command.chmod(0o711)  # A program that cannot be read is not dumpable, which acts as Yama does.
        findings = self.findings(*BRIEFLY, command=command, **as_user(NOBODY))
        self.expect(findings, "direct-copies", "warning", "the kernel refuses", "ptrace_scope")


class Adapters(Doctor):
    def test_wrong_lines_and_missing_libraries(self):
        self.conf.write_text("# comment\nhalf a line\n")
        for number in range(3):
            self.add_entry(f"absent{number}", library="libnonesuch.so")
        findings = self.findings()
        wrong = self.expect(findings, "dat.conf", "warning", f"{self.conf}:2:", "correct the line")
        self.expect(findings, "adapter", "warning", "absent0 (and 2 more", "install it")
        self.expect(self.findings("--ia", "absent1"), "adapter", "problem", "libnonesuch.so", "install it")
        self.conf.write_text(wrong["cure"].split(": ")[1])
        self.output("info", "NAME")

    def test_unreadable_file(self):
        self.conf.unlink()
        self.expect(self.findings(*BRIEFLY), "dat.conf", "warning", "cannot read", "DAT_OVERRIDE")

    def test_missing_provider_of_our_own(self):
        findings = self.findings(command=self.copy_of_dapple(libraries=["libdat2.so.2"]))
        self.expect(findings, "adapter", "problem", "libdapple.so.2", "together")

    def test_daemon_absent_then_started(self):
        os.environ["DAPPLE_MPXYD_SOCKET"] = str(self.folder / "socket")
        self.expect(self.findings(env=os.environ | {"DAPPLE_IA": "dapple-mcm"}), "mpxyd", "problem", "not running", "start it")
        self.start_daemon()
        findings = self.findings("--ia", "dapple-mcm")
        self.expect(findings, "mpxyd", "ok", "dapple-tcp")
        self.expect(findings, "transfer", "ok", "dapple-mcm")


class Program(Doctor):
    def about(self, program, **options):
        return [f for f in self.findings(*BRIEFLY, str(program), **options) if f["check"] == "program"]

    def test_names_the_library_that_the_loader_takes_and_runs_nothing(self):
        own, old, trace = str(BUILD / "lib"), str(self.folder / "old"), self.folder / "ran"
        for kind, variables, level, way in [
            ("rpath", {"LD_LIBRARY_PATH": own}, "problem", "RPATH"),
            ("rpath", {"LD_PRELOAD": own + "/libdat2.so.2"}, "ok", "LD_PRELOAD"),
            ("runpath", {}, "problem", "RUNPATH"),
            ("runpath", {"LD_LIBRARY_PATH": own}, "ok", "LD_LIBRARY_PATH"),
            ("none", {"LD_LIBRARY_PATH": f"/nonesuch:{old}:{own}"}, "problem", "LD_LIBRARY_PATH"),
            ("none", {}, "problem", "the system's search path"),
        ]:
            if "LD_PRELOAD" in variables and os.environ["SANITIZERS"]:
                continue  # They have to be loaded first.
            with self.subTest(kind, **variables):
                program, environment = self.old_program(kind), os.environ | variables | {"TRACE_OF_RUN": str(trace)}
                findings = self.about(program, env=environment)
                self.assertFalse(trace.exists())
                truth = self.output("-", command=program, env=environment).strip()
                trace.unlink()
                self.assertIn(way, self.expect(findings, "program", level, f" {truth}, through ")["text"])

    def test_the_cure_can_be_pasted(self):
        program = Path(self.old_program("rpath")).rename(self.folder / "it's $old; true")
        cure = self.expect(self.about(program), "program", "problem", "not Dapple")["cure"]
        self.assertEqual(shlex.split(cure.split(": ", 1)[1]), ["dapple", "run", str(program)])

    def test_a_program_for_dat_1_2(self):
        program = HELPERS / "old_program_1_2"
        findings = self.about(program, env=os.environ | {"LD_LIBRARY_PATH": str(BUILD / "lib")})
        self.assertTrue(any("would load Dapple from" in each["text"] and "/libdat.so.1," in each["text"] for each in findings))
        # Another library of that name, which does not stand on libdat2.
        (self.folder / "libdat.so.1").write_bytes((BUILD / "lib/libdat.so.1").read_bytes().replace(b"libdat2.so.2\0", b"libm.so.6\0\0\0\0"))
        findings = self.about(program, env=os.environ | {"LD_LIBRARY_PATH": str(self.folder)})
        self.expect(findings, "program", "problem", "libdat.so.1, through LD_LIBRARY_PATH, and that is not Dapple", "dapple run")

    def test_programs_that_need_something_else(self):
        original = Path(self.old_program("none")).read_bytes()
        program = self.folder / "program"
        for image, level, text, cure in [
            (original.replace(b"libdat2.so.2\0", b"libdat.so.1\0\0"), "problem", "needs libdat.so.1", "dapple run"),
            (original.replace(b"libdat2.so.2\0", b"libnone.so.2\0"), "problem", "needs libnone.so.2", "install it"),
            (original[:18] + b"\x15\0" + original[20:], "problem", "another processor", "built for"),
            (Path("/sbin/ldconfig").read_bytes(), "problem", "statically", "-ldat2"),
            (Path(shutil.which("true")).read_bytes(), "warning", "not linked with libdat2", "dapple run"),
            (b"#!/bin/sh\n", "warning", "not a compiled program", "name the program"),
        ]:
            with self.subTest(text):
                program.write_bytes(image)
                self.expect(self.about(program), "program", level, text, cure)
        self.expect(self.about("nonesuch"), "program", "problem", "no program nonesuch in PATH", "path")
        os.mkfifo(self.folder / "pipe")
        self.expect(self.about(self.folder / "pipe"), "program", "problem", "cannot read")

    def test_a_library_between_the_program_and_libdat2(self):
        program = Path(self.old_program("rpath"))
        program.write_bytes(program.read_bytes().replace(b"libdat2.so.2\0", b"libmpi.so.99\0"))
        shutil.copy(HELPERS / "old_program_none", self.folder / "old/libmpi.so.99")
        self.expect(self.about(program), "program", "problem", f"{self.folder}/old/libdat2.so.2, through a built-in RPATH")

    @needs_other_users
    def test_set_uid_program(self):
        program = self.old_program("none")
        os.chown(program, NOBODY, -1)
        os.chmod(program, 0o4755)
        findings = self.about(program, env=os.environ | {"LD_LIBRARY_PATH": str(BUILD / "lib")})
        self.expect(findings, "program", "problem", "set-uid", "/etc/dat.conf")

    def test_damaged_programs_get_a_finding(self):
        original, chance = Path(self.old_program("rpath")).read_bytes(), random.Random(1)
        for _ in range(8):
            image = bytearray(original[: chance.choice([100, 2000, len(original), len(original)])])
            for _ in range(40):
                image[chance.randrange(20, min(len(image), 1500))] = chance.choice([0, 1, 0x7F, 0xFF])
            (self.folder / "damaged").write_bytes(image)
            self.assertTrue(self.about(self.folder / "damaged"))


if __name__ == "__main__":
    unittest.main(verbosity=2)
