"""What is measured, and the targets."""

from dataclasses import dataclass

MIB = 1 << 20


@dataclass(frozen=True)
class Transport:
    adapter: str
    ucx_environment: dict
    libfabric_options: tuple


TRANSPORTS = {
    "shm": Transport("dapple-shm", {"UCX_TLS": "sm,self"}, ("-p", "shm", "-e", "rdm")),
    "tcp": Transport("dapple-tcp", {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"}, ("-p", "tcp", "-e", "msg")),
}


@dataclass(frozen=True)
class Test:
    title: str
    size: int
    unit: str
    dapple: str  # The test's name in `dapple bench`,
    ucx: str  # and in ucx_perftest.
    libfabric: bool = False  # fi_pingpong can only send, and only one message at a time.

    def in_unit(self, operations_per_s):
        return {
            "µs": 1e6 / operations_per_s,
            "million/s": operations_per_s / 1e6,
            "MiB/s": operations_per_s * self.size / MIB,
        }[self.unit]


TESTS = {
    "send-latency": Test("8 B send latency", 8, "µs", "send-latency", "tag_lat", libfabric=True),
    "send-rate": Test("8 B send rate", 8, "million/s", "send-stream", "tag_bw"),
    "write-latency": Test("8 B write latency", 8, "µs", "write-latency", "ucp_put_lat"),
    "read-latency": Test("8 B read latency", 8, "µs", "read-latency", "ucp_get"),
    "send-bandwidth": Test("1 MiB send", MIB, "MiB/s", "send-stream", "tag_bw", libfabric=True),
    "write-bandwidth": Test("1 MiB write", MIB, "MiB/s", "write-stream", "ucp_put_bw"),
    "read-bandwidth": Test("1 MiB read", MIB, "MiB/s", "read-stream", "ucp_get"),
}


@dataclass(frozen=True)
class Row:
    transport: str
    test: str
    target: float | None = None  # The least ratio of Dapple's speed to the best peer's.
    limit: str | None = None  # As the limits program names it.
    limit_steps: int = 1  # How many of the limit's operations one of the test's needs.


ROWS = [
    Row("shm", "send-latency", 1 / 1.3, "cache-line"),
    Row("shm", "send-rate", 0.7),
    Row("shm", "write-latency", None, "cache-line"),
    Row("shm", "read-latency", None, "cache-line", limit_steps=2),
    Row("shm", "send-bandwidth", 1.3, "memcpy"),
    Row("shm", "write-bandwidth", 1.3, "memcpy"),
    Row("shm", "read-bandwidth", 1.3, "memcpy"),
    Row("tcp", "send-latency", 1.0, "socket-latency"),
    Row("tcp", "send-rate", 2.0),
    Row("tcp", "send-bandwidth", 0.9, "socket-stream"),
    Row("tcp", "write-bandwidth", 0.9, "socket-stream"),
]
