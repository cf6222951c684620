"""mpxyd as its administrator meets it: flags, files, sockets and messages."""

import contextlib
import os
import signal
import socket
import stat
import struct
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from launcher import PATIENCE, Daemon, eventually

MPXYD, DAPPLE = os.environ["MPXYD"], os.environ["DAPPLE"]
MANUAL = (Path(__file__).resolve().parents[2] / "docs/mpxyd.md").read_text()

OLD_KEYS = """log_level 0x0 ; scif_port_id 68 ; scif_listen_qlen 240 ; mcm_affinity 1 ; mcm_affinity_base_mic 0
mcm_affinity_base_hca 0 ; mcm_op_poll 1 ; mcm_depth 500 ; mcm_req_timeout_ms 4000 ; mcm_rep_timeout_ms 2000
mcm_retry_count 10 ; mcm_rw_signal_rate 1 ; mcm_rr_signal_rate 1 ; mcm_rr_max_pending 40 ; mcm_wr_max 10 ; mcm_wc_max 10
proxy_tx_depth 512 ; proxy_rx_depth 512 ; buffer_pool_mb 32 ; buffer_segment_size 131072 ; buffer_inline_threshold 256
max_message_mb 16 ; mcm_ib_inline 256 ; mcm_eager_completion 1 ; mcm_proxy_in 1 ; mcm_mic0_mss 1 ; mcm_mic1_mss 0
mcm_counters 0 ; mcm_perf_profile 0 ; buffer_alignment 64 ; buffer_pool_shared 1""".replace(" ; ", "\n").splitlines()


def run(*command, **more):
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **more)


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def configured(self, *settings, name="one"):
        return Daemon(MPXYD, self.folder, name, ["adapter dapple-tcp", *settings])

    def start(self, daemon, **more):
        self.addCleanup(daemon.start(**more).kill)
        return daemon

    def bench(self, daemon, *flags):
        environment = {**os.environ, "DAPPLE_MPXYD_SOCKET": str(daemon.socket)}
        return run(DAPPLE, "bench", "--ia", "dapple-mcm", "--time", "0.001", "send-latency", *flags, env=environment)

    def assert_serves(self, daemon, *flags):
        done = self.bench(daemon, *flags)
        self.assertEqual((done.returncode, done.stderr), (0, ""))

    def assert_fails(self, message, *arguments):
        done = run(MPXYD, *arguments)
        self.assertEqual(done.returncode, 1)
        self.assertIn(message, done.stderr)


class Files(Case):
    def test_every_old_key_is_accepted_and_in_the_manual(self):
        log, lock = self.folder / "old.log", self.folder / "old.pid"
        settings = [f"log_file {log}", f"lock_file {lock}", *OLD_KEYS]
        daemon = self.start(self.configured(*settings))
        self.assert_serves(daemon)
        self.assertEqual(lock.read_text(), f"{daemon.process.pid}\n")
        origin = f"dapple: {socket.gethostname()}[{daemon.process.pid}]"
        self.assertEqual(log.read_text(), f"{origin}: mpxyd is ready at {daemon.socket}, on dapple-tcp\n")
        self.assertEqual(daemon.log.read_text(), "")
        daemon.stop()
        self.assertFalse(lock.exists())
        for setting in settings:
            self.assertIn(f"`{setting.split()[0]}`", MANUAL)

    def test_file_as_people_save_it(self):
        daemon = self.configured()
        daemon.socket = self.folder / "a #1 socket"
        text = f'\ufeff# Hello\r\n\r\n\tSOCKET_PATH\t"{daemon.socket}" \r\nAdapter = dapple-shm # Here\rsocket_mode 640'
        daemon.file.write_bytes(text.encode())
        self.start(daemon)
        self.assertEqual(daemon.counters()["adapter"], "dapple-shm")
        self.assertEqual(stat.S_IMODE(daemon.socket.stat().st_mode), 0o640)
        self.assert_serves(daemon)
        self.assertEqual(len(daemon.log.read_text().splitlines()), 1)

    def test_wrong_value_names_file_line_and_cure(self):
        for line, cure in [
            ("proxy_tx_depth 1", "proxy_tx_depth takes a whole number from 2 to 4096"),
            ("buffer_pool_mb 8M", "buffer_pool_mb takes a whole number"),
            ("max_clients -1", "max_clients takes a whole number"),
            ("max_clients", "max_clients takes a whole number"),
            ("socket_mode 0680", "socket_mode takes octal"),
            ("socket_group no-such-group", "socket_group takes the number or the name"),
            ("socket_path /" + "x" * 100, "socket_path takes 1 to 100 bytes"),
            ("max_clients\u00a02", "a no-break space"),
            ("max_clients 2\0", "a NUL byte"),
        ]:
            daemon = self.configured(line)
            self.assert_fails(f"{daemon.file}:3: {cure}", "-P", "-O", daemon.file)

    def test_unusable_file(self):
        daemon = self.configured("buffer_pool_mb 1", "buffer_segment_size 2000000")
        self.assert_fails("must hold at least one", "-P", "-O", daemon.file)
        daemon.file.write_text("log_level 1", encoding="utf-16")
        self.assert_fails("UTF-16", "-P", "-O", daemon.file)
        self.assert_fails("larger than 1 MiB", "-P", "-O", "/dev/zero")
        self.assert_fails("No such file", "-P", "-O", self.folder / "absent")

    def test_unknown_key_is_reported_and_passed_over(self):
        daemon = self.start(self.configured("max_klients 1"))
        self.assertIn(f'{daemon.file}:3: line ignored: there is no key "max_klients"', daemon.log.read_text())
        self.assert_serves(daemon)

    def test_absent_adapter_leaves_nothing(self):
        daemon = self.configured("adapter dapple-ucm-nosuch0-1")
        self.assert_fails("cannot open the adapter dapple-ucm-nosuch0-1", "-P", "-O", daemon.file)
        self.assertEqual(list(self.folder.iterdir()), [daemon.file])

    def test_log_level_and_counters(self):
        daemon = self.start(self.configured("log_level 0xb", "mcm_counters 1"))
        self.assert_serves(daemon)
        daemon.stop()
        for pattern in "has come", "listens on", "DAT_CONNECTION_EVENT_ESTABLISHED", "has left", "client pid .* bytes_out [1-9]":
            self.assertRegex(daemon.log.read_text(), pattern)

    def test_affinity(self):
        core = max(os.sched_getaffinity(0))
        daemon = self.start(self.configured("mcm_affinity 2", f"mcm_affinity_base_mic {core}"))
        for thread in Path(f"/proc/{daemon.process.pid}/task").iterdir():
            self.assertEqual(os.sched_getaffinity(int(thread.name)), {core})


class Running(Case):
    def test_help_and_version(self):
        self.assertRegex(subprocess.check_output([MPXYD, "--help"], text=True), "^usage: mpxyd")
        self.assertRegex(subprocess.check_output([MPXYD, "--version"], text=True), r"^mpxyd \d+\.\d+")

    def test_usage(self):
        for arguments in ["-x"], ["word"], ["-O"], ["-k", "-s"]:
            self.assert_fails("usage: mpxyd", *arguments)

    def test_detaches_once_ready_and_is_stopped_by_k(self):
        daemon = self.configured()
        daemon.file.write_text(daemon.file.read_text() + f"\nlog_file {daemon.log}")
        self.addCleanup(run, MPXYD, "-k", "-O", daemon.file)
        self.assertEqual(run(MPXYD, "-O", daemon.file).returncode, 0)
        self.assert_serves(daemon)
        self.assert_fails("running already", "-O", daemon.file)
        self.assertEqual(run(MPXYD, "-k", "-O", daemon.file).returncode, 0)
        self.assertEqual(set(self.folder.iterdir()), {daemon.file, daemon.log})
        self.assert_fails("not running", "-k", "-O", daemon.file)
        self.assert_fails("not running", "-s", "-O", daemon.file)

    def test_k_believes_no_stale_file(self):
        daemon = self.configured()
        Path(f"{daemon.socket}.pid").write_text(f"{os.getpid()}\n")
        self.assert_fails("not running", "-k", "-O", daemon.file)

    def test_detached_it_logs_beside_its_socket(self):
        daemon = self.configured(f"socket_path {self.folder}/new/socket", f"lock_file {self.folder}/lock")
        self.addCleanup(run, MPXYD, "-k", "-O", daemon.file)
        self.assertEqual(run(MPXYD, "-O", daemon.file).returncode, 0)
        log = self.folder / "new/socket.log"
        self.assertTrue(eventually(lambda: "is ready" in log.read_text()))
        self.assertEqual(stat.S_IMODE(log.stat().st_mode), 0o600)

    def test_d_keeps_its_files_beside_the_socket(self):
        daemon = self.configured(f"log_file {self.folder}/absent/log", f"lock_file {self.folder}/absent/too/lock")
        process = self.enterContext(subprocess.Popen([MPXYD, "-d", "-O", daemon.file]))
        self.addCleanup(process.kill)
        log = Path(f"{daemon.socket}.log")
        self.assertTrue(eventually(lambda: log.exists() and "is ready" in log.read_text()))
        self.assertEqual(Path(f"{daemon.socket}.pid").read_text(), f"{process.pid}\n")
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(PATIENCE), 0)

    def test_takes_no_living_socket_and_no_other_file(self):
        daemon = self.start(self.configured())
        rival = self.configured(f"socket_path {daemon.socket}", f"lock_file {self.folder}/rival.pid", name="rival")
        self.assert_fails("a daemon or a file has that name", "-P", "-O", rival.file)
        self.assert_serves(daemon)
        blocked = self.configured(name="blocked")
        blocked.socket.write_text("precious")
        self.assert_fails("a daemon or a file has that name", "-P", "-O", blocked.file)
        self.assertEqual(blocked.socket.read_text(), "precious")

    def test_sockets_are_closed_to_others(self):
        daemon = self.start(self.configured(), umask=0)
        clients, status = daemon.socket.stat(), Path(f"{daemon.socket}.status").stat()
        self.assertEqual((stat.S_IMODE(clients.st_mode), clients.st_gid), (0o660, os.getegid()))
        self.assertEqual(stat.S_IMODE(status.st_mode), 0o600)

    def test_status_lists_clients(self):
        daemon = self.start(self.configured())
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
            client.connect(str(daemon.socket))
            client.recv(1)
            self.assertIn(f"\nclient pid {os.getpid()} uid {os.getuid()} listeners 0 ", daemon.status())
            for name in daemon.counters():
                self.assertIn(f"`{name}`", MANUAL)

    def test_goes_on_after_running_out_of_descriptors(self):
        daemon = self.start(self.configured())
        subprocess.check_call(["prlimit", "--nofile=32", "--pid", str(daemon.process.pid)])
        clients = [socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) for _ in range(40)]
        for client in clients:
            client.settimeout(PATIENCE)
            client.connect(str(daemon.socket))
            client.recv(1)
        self.assertIn("out of resources", self.bench(daemon).stderr)
        for client in clients:
            client.close()
        self.assertTrue(eventually(daemon.holds_nothing))
        self.assert_serves(daemon)

    def test_two_daemons_and_a_device_that_is_absent(self):
        one, two = self.start(self.configured()), self.start(self.configured(name="two"))
        self.assert_serves(one, "--ia", "dapple-mcm-nosuch0-1", "--second-env", f"DAPPLE_MPXYD_SOCKET={two.socket}")
        self.assertNotEqual(two.counters()["bytes_in"], "0")


class Neighbours(Case):
    """One client costs the others nothing."""

    def call(self, daemon):
        client = self.enterContext(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        client.settimeout(PATIENCE)
        client.connect(str(daemon.socket))
        return client

    def is_admitted(self, client):
        _version, refusal = struct.unpack("II", client.recv(8))
        return not refusal

    def test_one_user_leaves_room_for_the_next(self):
        daemon = self.start(self.configured("max_clients_per_user 2", "socket_mode 0666"))
        self.assertEqual([self.is_admitted(self.call(daemon)) for _ in range(3)], [True, True, False])
        self.assertIn("max_clients_per_user", self.bench(daemon).stderr)
        self.folder.chmod(0o711)
        try:
            os.seteuid(65534)
        except OSError:
            self.skipTest("becoming another user takes root")
        try:
            client = self.call(daemon)
        finally:
            os.seteuid(os.getuid())
        self.assertTrue(self.is_admitted(client))

    def test_offences_do_not_fill_the_log(self):
        daemon, start = self.start(self.configured()), time.monotonic()
        for _ in range(1500):
            with self.call(daemon) as client:
                client.recv(1)
                client.send(b"?")
                self.assertEqual(client.recv(1), b"")
        lines = daemon.log.read_text().splitlines()
        self.assertIn("too many errors; some are left out", [line.partition("]: ")[2] for line in lines])
        self.assertLess(len(lines), 1005 + time.monotonic() - start)

    def lingering_socket(self):
        """Its last close waits for a reader that never reads."""
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        stuck = socket.create_connection(listener.getsockname())
        stuck.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 3 * PATIENCE))
        with contextlib.suppress(BlockingIOError):
            while True:
                stuck.send(bytes(1 << 16), socket.MSG_DONTWAIT)
        return stuck

    def pass_lingering_socket(self, daemon, *packets_before):
        """While the daemon is stopped, so that its copy is the last. Returns once the daemon has hung up."""
        daemon.process.send_signal(signal.SIGSTOP)
        os.waitpid(daemon.process.pid, os.WUNTRACED)
        client = self.call(daemon)
        for packet in packets_before:
            client.send(packet)
        with self.lingering_socket() as stuck:
            socket.send_fds(client, [struct.pack("I", 1)], [stuck.fileno()])
        daemon.process.send_signal(signal.SIGCONT)
        with contextlib.suppress(ConnectionResetError):
            while client.recv(1):
                pass

    def test_passed_socket_that_lingers_holds_up_nobody(self):
        daemon = self.start(self.configured("max_clients 1"))
        for packets_before in [], [b"?"]:
            self.pass_lingering_socket(daemon, *packets_before)
            self.assertTrue(eventually(daemon.holds_nothing))
        self.assertTrue(self.is_admitted(self.call(daemon)))
        self.pass_lingering_socket(daemon)
        counters = daemon.counters()
        self.assertEqual((counters["clients_expelled"], counters["clients_refused"]), ("2", "1"))


unittest.main(argv=sys.argv, verbosity=2)
