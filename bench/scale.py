"""The checks at scale. Each sets one of Dapple's costs beside another, taken just before or after it."""

import contextlib
import json
import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

from contestants import Dapple, Machine, daemon, output_of
from plan import MIB, TRANSPORTS, Row

CONNECTIONS = 10000
LONE_CONNECTS = 500
IDLE = 1000
RANKS = 128


@dataclass(frozen=True)
class Check:
    title: str
    value: float
    rival: str
    rivals_value: float
    most: float | None  # Of value / rivals_value.


def run_test(program, conditions, test, adapter, number, settings=None, enter=()):
    command = [*enter, conditions.build / "bench" / program, test, adapter, number, conditions.seconds, *conditions.cpus]
    return json.loads(output_of(command, conditions.environment() | (settings or {}), timeout=None))


growth = partial(run_test, "growth")


def peak_bytes(process):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])


def connection_checks(name, result):
    title = f"{name}, {CONNECTIONS:,} connections"
    yield Check(f"{title}: each idle one, KiB", result["bytes"] / 1024, "the target", 32, 1)
    yield Check(f"{title}: the last 1,000, µs each", result["last_us"], "the first", result["first_us"], 1.5)


def connections(conditions, transport):
    for _ in range(2 if transport == "shm" else 1):  # A virtual machine first has to get the pages from its host.
        result = growth(conditions, "connections", TRANSPORTS[transport].adapter, CONNECTIONS)
    yield from connection_checks(transport, result)
    alone = growth(conditions, "connections", TRANSPORTS[transport].adapter, 1)
    title = f"{transport}, a lone registration and free beside {CONNECTIONS:,} connections, µs"
    yield Check(title, result["free_us"], "beside one", alone["free_us"], 3)
    bare_us = 1e6 / Machine(conditions).run("socket-connect", 8, 0.03)
    most = 1 if transport == "shm" else None
    yield Check(f"{transport}, connecting, µs each", result["each_us"], "a bare socket", bare_us, most)


def connections_through_daemons(conditions):
    """A connection's memory is that of a process and of its daemon together. What they share counts once."""
    with contextlib.ExitStack() as stack:
        limit = f"max_connections {CONNECTIONS + 1}\n"
        first, second = (stack.enter_context(daemon(conditions, "dapple-tcp", limit)) for _ in range(2))
        before = peak_bytes(first), peak_bytes(second)
        sockets = {"DAPPLE_MPXYD_SOCKET": first.socket, "SECOND_MPXYD_SOCKET": second.socket}
        result = growth(conditions, "connections", "dapple-mcm", CONNECTIONS, sockets)
        result["bytes"] += max(peak_bytes(first) - before[0], peak_bytes(second) - before[1]) / CONNECTIONS
        result["bytes"] -= result["shared_bytes"]
    yield from connection_checks("mcm", result)


def private_connections(conditions):
    near, far = conditions.hosts

    def both(test, count):
        settings = {"SECOND_NETNS": far.namespace}
        return (growth(conditions, test, adapter, count, settings, near.enter) for adapter in ("dapple", "dapple-iwarp"))

    private, plain = both("connects", LONE_CONNECTS)
    yield Check("hosts, one connect at a time, µs", private["each_us"], "dapple-iwarp", plain["each_us"], 2)
    private, plain = both("connections", CONNECTIONS)
    title = f"hosts, {CONNECTIONS:,} connections"
    yield Check(f"{title}: 64 connects at a time, µs each", private["each_us"], "dapple-iwarp", plain["each_us"], 2)
    yield Check(f"{title}: each idle one, KiB", private["bytes"] / 1024, "the target", 8, 1)


def neighbours(conditions, transport):
    adapter = TRANSPORTS[transport].adapter
    alone, among = (growth(conditions, "connections", adapter, n)["latency_us"] for n in (1, 1 + IDLE))
    yield Check(f"{transport}, latency beside {IDLE:,} idle connections, µs", among, "alone", alone, 1.2)
    one, two = (growth(conditions, "threads", adapter, n)["each_us"] for n in (1, 2))
    yield Check(f"{transport}, a message in each of two threads, µs", two, "one thread", one, 1.25)


def blocking(conditions, transport):
    row, flags = Row(transport, "send-latency", 8), ["--ia", TRANSPORTS[transport].adapter]
    polling, waiting = (1e6 / Dapple(conditions).run(row, flags + more, {}) for more in ([], ["--wait"]))
    yield Check(f"{transport}, latency in dat_evd_wait, µs", waiting, "polling", polling, 1.5)
    crowded = replace(conditions, cpus=conditions.cpus[:1] * 2)
    shared = 1e6 / Dapple(crowded).run(row, flags + ["--wait"], {})
    pipe = 1e6 / Machine(crowded).run("pipe", 8, conditions.seconds)
    yield Check(f"{transport}, the same with both ends on one core, µs", shared, "a pipe", pipe, 3)


def registration(conditions, name, adapter, settings=None):
    small, large = (growth(conditions, "registration", adapter, n, settings) for n in (4096, 256 * MIB))
    yield Check(f"{name}, registering and freeing 256 MiB, µs", large["each_us"], "4 KiB", small["each_us"], 1.25)


def crowded_host(conditions):
    """It takes long, and the figures do not vary, so one round is enough."""
    result, title = growth(conditions, "ranks", "dapple", RANKS), f"{RANKS} ranks on one host, 8 KiB all to all"
    yield Check(f"{title}: address space of each, MiB", result["address_mib"], "the target", 512, 1)
    yield Check(f"{title}: memory of all, MiB", result["memory_mib"], "the target", 500, 1)


def play_round(conditions, transports):
    for transport in transports:
        if transport == "hosts":
            yield from private_connections(conditions)
        if transport not in ("shm", "tcp"):
            continue
        yield from connections(conditions, transport)
        yield from neighbours(conditions, transport)
        yield from blocking(conditions, transport)
        yield from registration(conditions, transport, TRANSPORTS[transport].adapter)
    if "tcp" in transports:
        yield from connections_through_daemons(conditions)
        with daemon(conditions, "dapple-tcp") as proxy:
            yield from registration(conditions, "mcm", "dapple-mcm", {"DAPPLE_MPXYD_SOCKET": proxy.socket})


def summarise(checks):
    """The medians of each title's rounds, as the JSON holds them."""
    by_title = {}
    for check in checks:
        by_title.setdefault(check.title, []).append(check)
    summaries = []
    for title, rounds in by_title.items():
        ratio, most = median(each.value / each.rivals_value for each in rounds), rounds[0].most
        summaries.append(
            {
                "title": title,
                "value": median(each.value for each in rounds),
                "rival": rounds[0].rival,
                "rivals_value": median(each.rivals_value for each in rounds),
                "ratio": ratio,
                "most": most,
                "met": most and ratio <= most,
                "rounds": [[each.value, each.rivals_value] for each in rounds],
            }
        )
    return summaries
