"""What is measured, and the targets."""

from dataclasses import dataclass

MIB = 1 << 20


@dataclass(frozen=True)
class Transport:
    adapter: str
    ucx_environment: dict
    libfabric_options: tuple
    between_hosts: bool = False  # Two network namespaces, joined by a veth pair.
    contained: bool = False  # A filter refuses process_vm_readv and process_vm_writev.


TRANSPORTS = {
    "shm": Transport("dapple-shm", {"UCX_TLS": "sm,self"}, ("-p", "shm", "-e", "rdm")),
    "container": Transport("dapple-shm", {"UCX_TLS": "posix,self"}, ("-p", "shm", "-e", "rdm"), contained=True),
    "tcp": Transport("dapple-tcp", {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"}, ("-p", "tcp", "-e", "msg")),
    "hosts": Transport("dapple", {"UCX_TLS": "tcp"}, ("-p", "tcp", "-e", "msg"), between_hosts=True),
    # Only fi_pingpong runs beside these. In Debian's libfabric, Dapple takes net for tcp.
    "ofi-tcp": Transport("dapple-ofi-tcp", {}, ("-p", "net", "-e", "rdm")),
    "ofi-shm": Transport("dapple-ofi-shm", {}, ("-p", "shm", "-e", "rdm")),
}


@dataclass(frozen=True)
class Test:
    title: str
    unit: str
    dapple: str  # The test's name in `dapple bench`,
    ucx: str | None  # and in ucx_perftest.
    libfabric: bool = False  # fi_pingpong can only send, and only one message at a time.


TESTS = {
    "send-latency": Test("send latency", "µs", "send-latency", "tag_lat", libfabric=True),
    "send-rate": Test("send rate", "million/s", "send-stream", "tag_bw"),
    "write-latency": Test("write latency", "µs", "write-latency", "ucp_put_lat"),
    "watch-latency": Test("write latency, target only watching", "µs", "write-watch-latency", None),
    "read-latency": Test("read latency", "µs", "read-latency", "ucp_get"),
    "send-bandwidth": Test("send", "MiB/s", "send-stream", "tag_bw", libfabric=True),
    "write-bandwidth": Test("write", "MiB/s", "write-stream", "ucp_put_bw"),
    "read-bandwidth": Test("read", "MiB/s", "read-stream", "ucp_get"),
}


def size_text(size):
    shift = min((size.bit_length() - 1) // 10, 3)
    return f"{size >> 10 * shift} {('B', 'KiB', 'MiB', 'GiB')[shift]}"


@dataclass(frozen=True)
class Row:
    transport: str
    test: str
    size: int
    target: float | None = None  # The least ratio of Dapple's speed to the best peer's; with none, the limit's.
    limit: str | None = None  # As the limits program names it.
    limit_steps: int = 1  # How many of the limit's operations one of the test's needs.
    own_memory: bool = False  # Each library allocates the buffers.
    in_sweep: bool = False

    @property
    def title(self):
        return f"{size_text(self.size)} {TESTS[self.test].title}" + ", own memory" * self.own_memory

    def in_unit(self, operations_per_s):
        return {
            "µs": 1e6 / operations_per_s,
            "million/s": operations_per_s / 1e6,
            "MiB/s": operations_per_s * self.size / MIB,
        }[TESTS[self.test].unit]


ROWS = [
    Row("shm", "send-latency", 8, 1.0, "cache-line"),
    Row("shm", "send-rate", 8, 1.0),
    Row("shm", "write-latency", 8, 1.2, "cache-line"),
    Row("shm", "watch-latency", 8, None, "pipe"),
    Row("shm", "read-latency", 8, None, "cache-line", limit_steps=2),
    Row("shm", "send-bandwidth", MIB, 1.5, "memcpy"),
    Row("shm", "write-bandwidth", MIB, 1.5, "memcpy"),
    Row("shm", "read-bandwidth", MIB, 1.5, "memcpy"),
    Row("shm", "write-latency", 8, 1.0, "cache-line", own_memory=True),
    Row("shm", "write-bandwidth", MIB, 1.0, "memcpy", own_memory=True),
    Row("container", "send-bandwidth", MIB, 1.2, "memcpy"),
    Row("container", "write-bandwidth", MIB, 1.2, "memcpy"),
    Row("tcp", "send-latency", 8, None, "socket-latency"),
    Row("tcp", "send-bandwidth", MIB, None, "socket-stream"),
    Row("hosts", "send-latency", 8, 1.0),
    Row("hosts", "send-rate", 8, 8.0),
    Row("hosts", "send-bandwidth", 64 * 1024, 1.0),
    Row("hosts", "send-bandwidth", MIB, 1.2),
    Row("hosts", "write-bandwidth", MIB, 1.2),
    Row("ofi-tcp", "send-latency", 8, 1 / 1.3),
    Row("ofi-tcp", "send-bandwidth", MIB, 0.9),
    Row("ofi-shm", "send-latency", 8, 1 / 1.3),
    Row("ofi-shm", "send-bandwidth", MIB, 0.9),
]

SWEEP = [
    Row("shm", test, 1 << power, 0.9, in_sweep=True)
    for power in range(3, 25)
    for test in ("send-latency", "send-bandwidth")
]
