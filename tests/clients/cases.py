"""The runs of Debian's DAT programs, and what each must print.

Their exit codes are 0 after most failures, and they pass over reads and atomics that a provider does not announce.
So each case lists patterns that prove that the work was done. {adapter} and {address} are filled in later.
"""

from dataclasses import dataclass, field

EXCHANGE_PORT = 15828  # Where dtest and dtestx hand out the server's address. Their clients try it only once.


@dataclass
class Run:
    command: str
    expect: list[str]
    harmless: str = ""  # Matches lines that only look like trouble.


@dataclass
class Case:
    name: str
    server: Run | None
    ready: str  # The server prints this once a client may start.
    clients: list[Run] = field(default_factory=list)  # One after the other.
    port: int = 0  # A TCP port that the server opens just after printing that.
    descriptors: int = 0  # A limit to run under.


def pair(program, name, flags, ready, expect, client_flags="", client_expect=(), harmless="", **more):
    command = f"{program} -P {{adapter}} {flags}"
    client = Run(f"{command} {client_flags} -h {{address}}", [*expect, *client_expect], harmless)
    return Case(f"{program}-{name}", Run(command, expect, harmless), ready, [client], **more)


def dtest():
    def case(name, flags, *expect, **more):
        ready = "Server is waiting for client connection"
        return pair("dtest", name, flags, ready, [*expect, r"DAPL Test Complete\. PASSED"], port=EXCHANGE_PORT, **more)

    everything = ("RDMA WRITE DATA", "RCV RDMA read buffer contains: .* data", "Message PingPong: ")
    yield case("default", "", *everything, "bi-direction")
    yield case("small", "-b 1024", *everything, "bi-direction")
    yield case("poll", "-p", *everything)
    yield case("cno", "-c", *everything, harmless="CNO notification without EVD")
    yield case("stream", "-w", "RDMA WRITE IMM DATA", "rdma writes completed == 1000")
    yield case("stream-small", "-b 4096 -w", "RDMA WRITE (IMM )?DATA")  # With immediate data only where it is offered.
    yield case("one-way", "-u", *everything, client_expect=["uni-direction"])
    yield case("ping-pong", "-W", "RDMA write PingPong: ")
    yield case("ping-pong-short", "-W -D -b 1024", "PINGPONG with DATA CHECK", r"PingPong: \(\d+ x 1024\)")
    yield case("ping-pong-check", "-D -b 65537", "PINGPONG with DATA CHECK", r"PingPong: \(\d+ x 65537\)")
    yield case("ping-pong-sizes", "-W -a -b 65536", *(rf"PingPong: \(\d+ x {size}\)" for size in (1, 4097, 65536)))
    yield case("signal-all", "-S 1", *everything)
    yield case("late-accept", "-d 3", *everything)


def dtestcm():
    def case(name, flags, count=1000, kind="RC", **more):
        expect = [f"with {count} {kind} connections", f"ALL {count} CONNECTED", r"DAPL Connection Test Complete\."]
        return pair("dtestcm", name, flags, "server waiting for client", expect, **more)

    yield case("default", "")
    yield case("few-descriptors", "", descriptors=1024)
    yield case("wait", "-w")
    yield case("many-listeners", "-m")
    yield case("ud", "-u", kind="UD")
    yield case("bursts", "-c 60 -b 20", 60)
    yield case("qualifier", "-p 184527646")
    yield case("late-accept", "-d 1 -c 2", 2)


def dtestx():
    def case(name, flags, *expect, **more):
        return pair("dtestx", name, flags, "waiting to snd addr", list(expect), port=EXCHANGE_PORT, **more)

    def ud_case(name, flags, *expect, **more):
        return case(name, f"-u {flags}", "IB extension test - UD test PASSED", *expect, client_flags="-c", **more)

    connected = [f"{test} test - PASSED" for test in ("RDMA_WRITE_WITH_IMMEDIATE_DATA", "CMP_SWAP", "FETCH_ADD")]
    connected.append("IB extension test - immed/atomic test PASSED")
    yield case("default", "", *connected)
    yield case("size", "-b 65536", *connected)
    yield case("counters", "-p", *connected, "DCNT_", harmless="DCNT_")
    yield ud_case("ud", "")
    yield ud_case("ud-size", "-b 512")
    yield ud_case("ud-endpoints", "-U 50", "50 endpoint")
    yield ud_case("ud-server-endpoints", "-m")
    yield ud_case("ud-server-endpoints-50", "-m -U 50", "50 endpoint")
    yield ud_case("ud-counters", "-p", "DCNT_", harmless="DCNT_")
    yield Case("dtestx-query", None, "", [Run("dtestx -q -P {adapter}", ["DAT_EXTENSION_INTERFACE=TRUE"])])


def dtestsrq():
    def case(name, flags, count=1, kind="RC SRQ"):
        expect = [f"ALL {count} CONNECTED", rf"DAPL {kind} Test Complete\."]
        return pair("dtestsrq", name, flags, "server ready on port", expect)

    yield case("default", "")
    yield case("bursts", "-c 100 -B 100 -t 10", 100)
    yield case("size", "-b 65536")
    yield case("no-srq", "-S 0", kind="RC none SRQ")
    yield case("ud", "-u", kind="UD SRQ")
    yield case("qualifier", "-p 184527646")


def served(name, test, flags, expect, server_expect, common=""):
    """A dapltest server, one client, and a second that tells the server to quit."""
    common += " -D {adapter}"
    done = "End of Work -- Client Exiting"
    server = Run(f"dapltest -T S {common}", [server_expect, r"DT_cs_Server.*Exiting\."])
    client = Run(f"dapltest -T {test} -s {{address}} {common} {flags}", [*expect, done])
    quitter = Run(f"dapltest -T Q -s {{address}} {common}", [done])
    return Case(f"dapltest-{test}-{name}", server, "Service Point Ready", [client, quitter])


def dapltest_transactions():
    def moved(kind):
        return rf"Total {kind} *: +(?!0\.00 )[\d.]+ MB"

    operations = {
        "write": ("client SR 256 server RW 4096 server SR 256", ["Send", "RDMA Write"]),
        "read": ("client SR 256 server RR 4096 server SR 256", ["Send", "RDMA Read"]),
        "segments": ("client SR 8192 3 server SR 8192 3", ["Send", "Recv"]),
        "mixed": (
            "client RW 4096 1 server RW 2048 4 server RR 1024 1 client RR 2048 1"
            " client SR 1024 3 -f server SR 256 3 -f",
            ["Send", "RDMA Write", "RDMA Read"],
        ),
    }
    options = {"plain": "", "check": "-V", "poll": "-P", "rsp": "-r", "4x8": "-t 4 -w 8", "10x50": "-t 10 -w 50"}
    finished = "Transaction Test Finished"
    for option, flags in options.items():
        for operation, (steps, kinds) in operations.items():
            expect = ["----- Stats ----", *map(moved, kinds)]
            rounds = 100 if option == "10x50" and operation != "write" else 1000  # 500 endpoints take long.
            yield served(f"{option}-{operation}", "T", f"-i {rounds} {flags} {steps}", expect, finished)
    steps, kinds = operations["mixed"]
    yield served("short", "T", f"-i 100 -V {steps}", ["----- Stats ----", *map(moved, kinds)], finished)
    yield served("qualifier", "T", f"-i 1000 {operations['write'][0]}", ["----- Stats ----"], finished, "-n 62500")
    yield served("brief", "T", f"-i 20 -V -w 2 {operations['mixed'][0]}", ["----- Stats ----"], finished)


def dapltest_performance():
    for name, flags, expect in (
        ("write", "-m b RW 4096 2", ["Mode +: blocking", "Type +: RW"]),
        ("write-poll", "-m p RW 4096 2", ["Mode +: polling", "Type +: RW"]),
        ("read", "-m b RR 32768 1", ["Mode +: blocking", "Type +: RR"]),
        ("read-poll", "-m p RR 32768 1", ["Mode +: polling", "Type +: RR"]),
        ("pipeline", "-m b -p 16 RW 4096 2", ["Pipeline Length +: 16"]),
    ):
        expect = ["- Statistics -", "Number of Operations : 2048", *expect]
        yield served(name, "P", f"-i 2048 {flags}", expect, "Finished performance test")


def dapltest_limits():
    def case(name, flags, count, objects=("PZ", "CNO", "EVD", "EP", "RSP", "PSP", "LMR"), everything=True):
        expect = [rf"{kind}s created: {count}\b" for kind in objects]
        if everything:
            expect += [rf"IAs opened: {count}\b", "recv buffers posted per EP: [1-9]", "LMR of 0x40000000 bytes OK"]
        full_queue = "dat_ep_post_recv fails: DAT_INSUFFICIENT_RESOURCES"  # How limit_rpost ends.
        return Case(f"dapltest-L-{name}", None, "", [Run(f"dapltest -T L -D {{adapter}} {flags}", expect, full_queue)])

    yield case("default", "", 1000)
    yield case("few", "-m 50 -w 1", 50)
    yield case("two-hundred", "-m 200 limit_ia limit_pz limit_cno limit_evd limit_ep limit_rsp limit_psp limit_lmr", 200, everything=False)
    yield case("two-adapters", "-w 2", 1000)
    yield case("selected", "limit_ep limit_psp", 1000, ("EP", "PSP"), everything=False)


CASES = [
    case
    for group in (dtest, dtestcm, dtestx, dtestsrq, dapltest_transactions, dapltest_performance, dapltest_limits)
    for case in group()
]
