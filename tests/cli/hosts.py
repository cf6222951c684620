"""Hosts for a test under tests/cli/apart: namespaces with names of their own, on bridges in the test's."""

import os
import subprocess
import sys

os.environ["PATH"] += ":/usr/sbin:/sbin"
KEEPER = "import socket, sys; socket.sethostname(sys.argv[1]); print(flush=True); sys.stdin.read()"


def feed(words, text):
    subprocess.run(words, input=text, text=True, check=True)


class Host:
    def __init__(self, keeper, name, number):
        self.name, self.number, self.address = name, number, f"10.1.0.{number}"
        self.launcher = "nsenter", "--net", "--uts", f"--target={keeper.pid}"

    def run(self, *words):
        subprocess.run([*self.launcher, *words], check=True)

    def filter(self, rule, hook="input"):
        feed([*self.launcher, "nft", "-f", "-"], f"table inet t {{ chain {hook} {{ type filter hook {hook} priority 0; {rule}; }}; }}")


class Network:
    """Network N is 10.N.0.0/24, and a host's interface to it is ethN. The test itself has 10.N.0.254."""

    def __init__(self, case, count=1):
        self.case, self.hosts = case, []
        for n in range(1, count + 1):
            feed(["ip", "-batch", "-"], f"link add net{n} up type bridge\naddress add 10.{n}.0.254/24 dev net{n}\n")
            case.addCleanup(subprocess.run, ["ip", "link", "delete", f"net{n}"], check=True)

    def add_host(self, name, networks=(1,)):
        keeper = self.case.start("unshare", "--net", "--uts", sys.executable, "-S", "-c", KEEPER, name, stdin=subprocess.PIPE)
        assert keeper.stdout.readline(), keeper.stderr.read()
        host = Host(keeper, name, len(self.hosts) + 1)
        outside, inside = "", "link set lo up\n"
        for n in networks:
            outside += f"link add v{keeper.pid}-{n} up master net{n} type veth peer name eth{n} netns {keeper.pid}\n"
            inside += f"address add 10.{n}.0.{host.number}/24 dev eth{n}\nlink set eth{n} up\n"
        feed(["ip", "-batch", "-"], outside)
        feed([*host.launcher, "ip", "-batch", "-"], inside)
        self.hosts.append(host)
        return host
