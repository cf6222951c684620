"""The programs that are measured.

Each has a `name`, a `role`, `enters(row)`, and `measure(row)`, which gives operations per second.
"""

import contextlib
import csv
import json
import os
import re
import shlex
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from plan import MIB, TESTS, TRANSPORTS

PATIENCE_S = 10


class Failure(Exception):
    """A program failed, hung or printed no result."""


@dataclass(frozen=True)
class Host:
    enter: tuple = ()  # What a command begins with to run there.
    address: str = "127.0.0.1"
    device: str | None = None
    namespace: str | None = None


@contextlib.contextmanager
def two_hosts():
    """Gives the client's and the server's, or None if no network namespace can be made."""
    script = Path(__file__).resolve().parent.parent / "tests/iwarp/two-hosts"
    command = [script, "sh", "-c", 'echo "/proc/$$/ns $SUITE_SECOND_NETNS"; read -r _']
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        if not (said := holder.stdout.readline().split()):
            yield None
            return
        own_user = os.path.samefile(f"{said[0]}/user", "/proc/self/ns/user")
        enter = ["nsenter"] + [f"--user={said[0]}/user", "--preserve-credentials"] * (not own_user)
        own_sysfs = "unshare", "--mount", "sh", "-c", 'mount -t sysfs sysfs /sys && exec "$@"', "-"  # UCX looks there.
        paths = enumerate([f"{said[0]}/net", said[1]], 1)
        yield tuple(Host((*enter, f"--net={path}", *own_sysfs), f"10.77.0.{n}", f"host{n}", path) for n, path in paths)


@dataclass(frozen=True)
class Conditions:
    build: Path
    cpus: tuple  # The measuring process's, and its partner's.
    seconds: float
    hosts: tuple | None = None

    def hosts_of(self, transport):
        if TRANSPORTS[transport].contained:
            return (Host((self.build / "bench/contained", "refuse", "/usr/bin/env", "FI_SHM_DISABLE_CMA=1")),) * 2
        return self.hosts if TRANSPORTS[transport].between_hosts else (Host(), Host())

    def environment(self):
        return os.environ | {"LD_LIBRARY_PATH": str(self.build / "lib")}


def output_of(command, environment=None, timeout=PATIENCE_S):
    command = [str(word) for word in command]
    try:
        done = subprocess.run(command, env=environment, timeout=timeout, capture_output=True, text=True)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failure(error) from None
    if done.returncode:
        said = (done.stderr or done.stdout).strip()
        raise Failure(f"{shlex.join(command)} ended with status {done.returncode}: {said}")
    return done.stdout


def kept_awake(cpus):
    """A host moves a virtual CPU whenever it halts, so each contestant would meet another machine."""
    return kept_busy(cpus, "chrt", "--idle", "0")


@contextlib.contextmanager
def kept_busy(cpus, *policy):
    command = [*policy, "setpriv", "--pdeathsig", "KILL", "sh", "-c", "while :; do :; done"]
    with contextlib.ExitStack() as stack:
        for cpu in cpus:
            stack.callback(stack.enter_context(subprocess.Popen(["taskset", "-c", str(cpu), *command])).kill)
        yield


class Dapple:
    name = "Dapple"
    role = "dapple"
    adapter = None  # In place of the transport's.

    def __init__(self, conditions):
        self.conditions = conditions

    def enters(self, row):
        return True

    def measure(self, row):
        flags = ["--ia", self.adapter or TRANSPORTS[row.transport].adapter] + ["--mem-alloc"] * row.own_memory
        return self.run(row, flags, {})

    def run(self, row, flags, settings):
        conditions = self.conditions
        environment = conditions.environment() | settings
        command = [conditions.build / "bin/dapple", "bench", "--json", TESTS[row.test].dapple]
        # Long enough for a few dozen of the largest messages.
        command += ["--sizes", row.size, *flags, "--time", max(conditions.seconds, row.size * 4e-9)]
        command += ["--cpus", "%d,%d" % conditions.cpus]
        if TRANSPORTS[row.transport].between_hosts:
            hosts, port = conditions.hosts, free_port()
            server = [*command[:2], "--server", "--port", port, *flags[:2]]
            command += ["--connect", hosts[1].address, "--port", port]
            output = run_pair(conditions, hosts, server, command, port, environment)
        else:
            output = output_of([*conditions.hosts_of(row.transport)[0].enter, *command], environment, timeout=None)
        result = json.loads(output)["results"][0]
        return result["operations"] / result["seconds"]


class DappleInPlainText(Dapple):
    """With a CRC between hosts, and none within one."""

    name = "dapple-iwarp"
    role = "variant"
    adapter = "dapple-iwarp"

    def enters(self, row):
        return row.transport in ("tcp", "hosts")


@contextlib.contextmanager
def daemon(conditions, adapter, settings=""):
    """Gives the process of an mpxyd, with the path of its `socket`."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "mpxyd.conf")
        file.write_text(f"socket_path {folder}/socket\nadapter {adapter}\n{settings}")
        command = ["taskset", "-c", "%d,%d" % conditions.cpus, conditions.build / "bin/mpxyd", "-P", "-O", file]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                said = process.stderr.readline()
                if "is ready" not in said:
                    raise Failure(f"mpxyd did not start: {said}")
                process.socket = f"{folder}/socket"
                yield process
            finally:
                process.terminate()


class DappleThroughDaemons(Dapple):
    """Each process reaches the row's adapter through an mpxyd of its own, on the same two CPUs."""

    name = "Dapple, two mpxyd"
    role = "variant"

    def enters(self, row):
        return row.transport == "tcp"

    def measure(self, row):
        adapter = TRANSPORTS[row.transport].adapter
        # The first large transfers fault the pools in.
        conditions = replace(self.conditions, seconds=max(self.conditions.seconds, row.size * 4e-7))
        with daemon(conditions, adapter) as first, daemon(conditions, adapter) as second:
            flags = ["--ia", "dapple-mcm", "--second-env", f"DAPPLE_MPXYD_SOCKET={second.socket}"]
            return Dapple(conditions).run(row, flags, {"DAPPLE_MPXYD_SOCKET": first.socket})


class Machine:
    name = "Machine's limit"
    role = "limit"

    def __init__(self, conditions):
        self.conditions = conditions

    def enters(self, row):
        return row.limit is not None

    def measure(self, row):
        return self.run(row.limit, row.size, self.conditions.seconds) / row.limit_steps

    def cache_line_us(self):
        return 1e6 / self.run("cache-line", 8, 0.01)

    def run(self, limit, size, seconds):
        program = self.conditions.build / "bench/limits"
        return float(output_of([program, limit, size, seconds, *self.conditions.cpus], timeout=None))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def await_listener(server, port):
    """Reads the kernel's table: a peer would take a trial connection for its client."""
    listening = re.compile(rf":{port:04X} 0+:0000 0A ")
    deadline = time.monotonic() + PATIENCE_S
    while not any(listening.search(table.read_text()) for table in Path(f"/proc/{server.pid}/net").glob("tcp*")):
        if server.poll() is not None or time.monotonic() > deadline:
            raise Failure(f"{shlex.join(server.args)} did not start to listen")
        time.sleep(0.002)


def run_pair(conditions, hosts, server_command, client_command, port, environment=None):
    client_cpu, server_cpu = conditions.cpus
    command = [str(word) for word in [*hosts[1].enter, "taskset", "-c", server_cpu, *server_command]]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, **quiet) as server:
        try:
            await_listener(server, port)
            timeout = PATIENCE_S + 10 * conditions.seconds
            client = [*hosts[0].enter, "taskset", "-c", client_cpu, *client_command]
            output = output_of(client, environment, timeout)
            server.wait(PATIENCE_S)  # Killed, it could leave its shared memory behind.
            return output
        except subprocess.TimeoutExpired as error:
            raise Failure(error) from None
        finally:
            server.kill()


class Peer:
    """A server and a client that run for a count of operations, which is fitted to the time."""

    role = "peer"

    def __init__(self, conditions):
        self.conditions = conditions
        self.counts = {}

    def measure(self, row):
        least = 128 if row.size <= MIB else 128 * MIB // row.size + 8
        while True:
            guess = self.counts.get(replace(row, size=row.size // 2), 0) * 2 // 3
            count = self.counts.get(row, max(least, guess))
            speed = self.run(row, count)
            self.counts[row] = max(least, int(speed * self.conditions.seconds))
            if count * 3 >= self.counts[row]:  # Else it was too short to count.
                return speed


def version_in(text):
    match = re.search(r"\d+\.\d+", text)
    if not match:
        raise Failure(f"no version in {text!r}")
    return match[0]


class Ucx(Peer):
    def __init__(self, conditions, program):
        super().__init__(conditions)
        self.program = program
        version = version_in(output_of([Path(program).with_name("ucx_info"), "-v"]))
        self.name = f"UCX {version}"
        self.settings = {}
        # 1.22 takes 0.4 s to install its default kind of mmap hook, which would part the contestants in
        # time. The hooks are not on the data path. Debian's 1.13 starts at once, and hangs with this kind.
        if tuple(map(int, version.split("."))) >= (1, 22):
            self.settings["UCX_MEM_MMAP_HOOK_MODE"] = "reloc"

    def enters(self, row):
        return TESTS[row.test].ucx is not None and bool(TRANSPORTS[row.transport].ucx_environment)

    def run(self, row, count):
        test, port = TESTS[row.test], free_port()
        environment = os.environ | self.settings | TRANSPORTS[row.transport].ucx_environment
        if not row.own_memory:
            environment["UCX_ALLOC_PRIO"] = "heap"  # What DAT programs register.
        hosts = self.conditions.hosts_of(row.transport)
        client, server = (
            ["env", *[f"UCX_NET_DEVICES={host.device}"] * bool(host.device), self.program, "-p", port] for host in hosts
        )
        client += [hosts[1].address, "-t", test.ucx, "-s", row.size, "-f", "-v"]
        client += ["-n", count, "-w", count // 5]
        output = run_pair(self.conditions, hosts, server, client, port, environment)
        try:
            table = output[output.index("iterations,") :].splitlines()
            return float(next(csv.DictReader(table))["overall_mr"])
        except (ValueError, KeyError, TypeError, StopIteration):
            raise Failure(f"no result in {output!r}") from None


class Libfabric(Peer):
    def __init__(self, conditions, program, library=None):
        super().__init__(conditions)
        self.program = program
        self.environment = os.environ | ({"LD_LIBRARY_PATH": str(library)} if library else {})
        said = output_of([Path(program).with_name("fi_info"), "--version"], self.environment)
        self.name = "libfabric " + version_in(said[said.find("libfabric:") :])
        self.is_newer = library is not None
        self.latest = None, None

    def enters(self, row):
        """The newer one is too slow to start for the sweep, and is not the one that Dapple runs on."""
        return TESTS[row.test].libfabric and not (self.is_newer and (row.in_sweep or row.transport.startswith("ofi")))

    def measure(self, row):
        """It is slow to start, and has one test. So a size's latency also serves the bandwidth row after it."""
        if row.test != "send-bandwidth" or self.latest[0] != replace(row, test="send-latency"):
            self.latest = row, super().measure(row)
        return self.latest[1]

    def run(self, row, count):
        size, port = row.size, free_port()
        common = [self.program, *TRANSPORTS[row.transport].libfabric_options, "-S", size, "-I", count // 2]
        hosts = self.conditions.hosts_of(row.transport)
        server, client = [*common, "-B", port], [*common, "-P", port, hosts[1].address]
        output = run_pair(self.conditions, hosts, server, client, port, self.environment)
        try:
            result = dict(zip(*(line.split() for line in output.splitlines()[-2:])))
            # All columns have two decimals, so the larger figure is the more exact.
            megabytes_per_s, microseconds = float(result["MB/sec"]), float(result["usec/xfer"])
            return megabytes_per_s * 1e6 / size if megabytes_per_s > microseconds else 1e6 / microseconds
        except (ValueError, KeyError):
            raise Failure(f"no result in {output!r}") from None
