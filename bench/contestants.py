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
class Conditions:
    build: Path
    cpus: tuple  # The measuring process's, and its partner's.
    seconds: float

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


@contextlib.contextmanager
def kept_awake(cpus):
    """A host moves a virtual CPU whenever it halts, so each contestant would meet another machine."""
    command = ["chrt", "--idle", "0", "setpriv", "--pdeathsig", "KILL", "sh", "-c", "while :; do :; done"]
    with contextlib.ExitStack() as stack:
        for cpu in cpus:
            stack.callback(stack.enter_context(subprocess.Popen(["taskset", "-c", str(cpu), *command])).kill)
        yield


class Dapple:
    name = "Dapple"
    role = "dapple"
    settings = {}

    def __init__(self, conditions):
        self.conditions = conditions

    def enters(self, row):
        return True

    def measure(self, row):
        flags = ["--ia", TRANSPORTS[row.transport].adapter] + ["--mem-alloc"] * row.own_memory
        return self.run(row, flags, self.settings)

    def run(self, row, flags, settings):
        conditions = self.conditions
        environment = conditions.environment() | settings
        command = [conditions.build / "bin/dapple", "bench", "--json", TESTS[row.test].dapple]
        # Long enough for a few dozen of the largest messages.
        command += ["--sizes", row.size, *flags, "--time", max(conditions.seconds, row.size * 4e-9)]
        command += ["--cpus", "%d,%d" % conditions.cpus]
        result = json.loads(output_of(command, environment, timeout=None))["results"][0]
        return result["operations"] / result["seconds"]


class DappleWithCrc(Dapple):
    name = "Dapple, CRC on"
    role = "variant"
    settings = {"DAPPLE_TCP_CRC": "1"}

    def enters(self, row):
        return row.transport == "tcp"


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
    while not listening.search(Path("/proc/net/tcp").read_text()):
        if server.poll() is not None or time.monotonic() > deadline:
            raise Failure(f"{shlex.join(server.args)} did not start to listen")
        time.sleep(0.002)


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

    def run_pair(self, server_command, client_command, port, environment=None):
        client_cpu, server_cpu = self.conditions.cpus
        command = [str(word) for word in ["taskset", "-c", server_cpu, *server_command]]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, env=environment, **quiet) as server:
            try:
                await_listener(server, port)
                timeout = PATIENCE_S + 10 * self.conditions.seconds
                output = output_of(["taskset", "-c", client_cpu, *client_command], environment, timeout)
                server.wait(PATIENCE_S)  # Killed, it could leave its shared memory behind.
                return output
            except subprocess.TimeoutExpired as error:
                raise Failure(error) from None
            finally:
                server.kill()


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
        return TESTS[row.test].ucx is not None

    def run(self, row, count):
        test, port = TESTS[row.test], free_port()
        environment = os.environ | self.settings | TRANSPORTS[row.transport].ucx_environment
        if not row.own_memory:
            environment["UCX_ALLOC_PRIO"] = "heap"  # What DAT programs register.
        server = [self.program, "-p", port]
        client = [*server, "127.0.0.1", "-t", test.ucx, "-s", row.size, "-f", "-v"]
        client += ["-n", count, "-w", count // 5]
        output = self.run_pair(server, client, port, environment)
        try:
            table = output[output.index("iterations,") :].splitlines()
            return float(next(csv.DictReader(table))["overall_mr"])
        except (ValueError, KeyError, TypeError, StopIteration):
            raise Failure(f"no result in {output!r}") from None


class Libfabric(Peer):
    def __init__(self, conditions, program):
        super().__init__(conditions)
        self.program = program
        self.name = "libfabric " + version_in(output_of([Path(program).with_name("fi_info"), "--version"]))
        self.latest = None, None

    def enters(self, row):
        return TESTS[row.test].libfabric

    def measure(self, row):
        """It is slow to start, and has one test. So a size's latency also serves the bandwidth row after it."""
        if row.test != "send-bandwidth" or self.latest[0] != replace(row, test="send-latency"):
            self.latest = row, super().measure(row)
        return self.latest[1]

    def run(self, row, count):
        size, port = row.size, free_port()
        common = [self.program, *TRANSPORTS[row.transport].libfabric_options, "-S", size, "-I", count // 2]
        output = self.run_pair([*common, "-B", port], [*common, "-P", port, "127.0.0.1"], port)
        try:
            result = dict(zip(*(line.split() for line in output.splitlines()[-2:])))
            # All columns have two decimals, so the larger figure is the more exact.
            megabytes_per_s, microseconds = float(result["MB/sec"]), float(result["usec/xfer"])
            return megabytes_per_s * 1e6 / size if megabytes_per_s > microseconds else 1e6 / microseconds
        except (ValueError, KeyError):
            raise Failure(f"no result in {output!r}") from None
