"""The program around the library: it computes, shares its core, or polls the wrong EVD. Checks as in scale.py."""

from dataclasses import replace

from contestants import Dapple, Machine, kept_busy
from plan import MIB, Row
from scale import Check, run_test

COMPUTE_US = 500
HALO_ROWS = 256
COLD_MIB = 256
CROWDED_S = 0.3  # Many time slices.


def habit_us(conditions, transport, test, number, adapter="dapple"):
    near, far = conditions.hosts_of(transport)
    settings = {"SECOND_NETNS": far.namespace} if far.namespace else {}
    return run_test("habits", conditions, test, adapter, number, settings, near.enter)["each_us"]


def latency_us(conditions, transport, test, *flags):
    return 1e6 / Dapple(conditions).run(Row(transport, test, 8), ["--ia", "dapple", *flags], {})


def wrong_evd(conditions, transport):
    right, wrong = (habit_us(conditions, transport, "polled-evd", which) for which in (1, 2))
    yield Check(f"{transport}, 8 B write latency while polling another EVD, µs", wrong, "the right one", right, 1.5)


def between_hosts(conditions):
    alone, computing = (habit_us(conditions, "hosts", "exchange", ns) for ns in (1, COMPUTE_US * 1000))
    title = f"hosts, exchange of 4 KiB between {COMPUTE_US} µs of computing, µs"
    yield Check(title, computing, "no computing", alone, 2)

    dat, bare = (habit_us(conditions, "hosts", "halo", HALO_ROWS, adapter) for adapter in ("dapple", "socket"))
    yield Check("hosts, step of a solver with halos of 8 KiB, µs", dat, "a bare socket", bare, None)

    watching, bare = latency_us(conditions, "hosts", "watch-latency"), habit_us(conditions, "hosts", "blocking-socket", 8)
    yield Check("hosts, 8 B write latency, target only watching, µs", watching, "a blocking recv", bare, None)

    long = replace(conditions, seconds=max(conditions.seconds, CROWDED_S))
    with kept_busy(conditions.cpus):
        waiting, bare = latency_us(long, "hosts", "send-latency", "--wait"), habit_us(long, "hosts", "blocking-socket", 8)
    yield Check("hosts, latency in dat_evd_wait beside busy processes, µs", waiting, "a blocking recv", bare, 3)


def cold_stream(conditions):
    long = replace(conditions, seconds=max(conditions.seconds, 0.2))
    sending = habit_us(long, "shm", "cold-stream", COLD_MIB)
    copying = 1e6 / Machine(long).run("memcpy", COLD_MIB * MIB, long.seconds) / COLD_MIB
    yield Check(f"shm, sends through {COLD_MIB} MiB of buffers, µs a MiB", sending, "one memcpy", copying, 1 / 0.9)


def play_round(conditions, transports):
    if "hosts" in transports:
        yield from between_hosts(conditions)
        yield from wrong_evd(conditions, "hosts")
    if "shm" in transports:
        yield from wrong_evd(conditions, "shm")
        yield from cold_stream(conditions)
