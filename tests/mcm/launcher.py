"""Starts mpxyd for a test, and holds it to a clean end."""

import os
import signal
import socket
import subprocess
import time
from pathlib import Path

PATIENCE = int(os.environ.get("SUITE_PATIENCE", 20))
HOLDINGS = ("clients", "listeners", "connections", "regions", "segments")


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


class Daemon:
    """`settings` are lines of mpxyd.conf. All files go into `folder`."""

    def __init__(self, program, folder, name, settings):
        self.program = program
        self.socket, self.file, self.log = (Path(folder, f"{name}.{suffix}") for suffix in ("socket", "conf", "log"))
        self.file.write_text("\n".join([f"socket_path {self.socket}", *settings]))
        self.process = None

    def start(self, **more):
        """Returns once the daemon has reported, as it does to systemd, that it is ready."""
        path = self.file.with_suffix(".notify")
        path.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd, self.log.open("a") as log:
            systemd.bind(str(path))
            environment = {**os.environ, "NOTIFY_SOCKET": str(path)}
            self.process = subprocess.Popen([self.program, "-P", "-O", self.file], env=environment, stderr=log, **more)
            systemd.settimeout(PATIENCE)
            try:
                assert systemd.recv(100) == b"READY=1"
            except TimeoutError:
                self.kill()
                raise AssertionError(f"mpxyd did not start:\n{self.log.read_text()}") from None
        return self

    def status(self):
        return subprocess.check_output([self.program, "-s", "-O", self.file], text=True)

    def counters(self):
        return dict(line.split(" ", 1) for line in self.status().splitlines())

    def holds_nothing(self):
        counters = self.counters()
        return all(counters[name] == "0" for name in HOLDINGS)

    def stop(self):
        assert eventually(self.holds_nothing), f"mpxyd has not let go of everything:\n{self.status()}"
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(PATIENCE) == 0, f"mpxyd ended with status {self.process.returncode}"

    def kill(self):
        self.process.kill()
        self.process.wait()
