"""usage: portable.py BUILD_TREE. `make dist` and `make rpm`, and what they write. Runs under tests/iwarp/two-hosts."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tests/install"))
from links import broken_installed_links
from programs import finish, run, started

WORK = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))
BUILD, PREFIX = Path(sys.argv.pop(1)).resolve(), WORK / "any where"
TOOLCHAIN = Path(os.environ["TOOLCHAIN"])
TRIPLE = f"{platform.machine()}-conda-linux-gnu"
GLIBC = TOOLCHAIN / TRIPLE / "sysroot/lib64"
(LOADER,) = GLIBC.glob("ld-2.17.so")
ON_OLD_GLIBC = ["env", f"LD_LIBRARY_PATH={GLIBC}"]
THERE, SERVER = ["nsenter", "--net=" + os.environ["SUITE_SECOND_NETNS"]], "10.77.0.2"


def setUpModule():
    for name in "MAKEFLAGS", "MAKELEVEL", "LD_LIBRARY_PATH", "DAPPLE_IA":
        os.environ.pop(name, None)
    run("make", "-C", ROOT, "dist", f"BUILD={BUILD}")
    (tarball,) = BUILD.glob(f"dapple-*-{platform.machine()}.tar.xz")
    (WORK / "unpacked").mkdir()
    run("tar", "-C", WORK / "unpacked", "-xf", tarball)
    (only_folder,) = (WORK / "unpacked").iterdir()
    assert only_folder.name + ".tar.xz" == tarball.name
    only_folder.rename(PREFIX)
    run("make", "-C", ROOT, "rpm", f"BUILD={BUILD}")
    shutil.rmtree(BUILD / "stage")


def binaries():
    return [path for path in [*PREFIX.glob("bin/*"), *PREFIX.glob("lib/*.so.*")] if not path.is_symlink()]


class Tarball(unittest.TestCase):
    def test_a_job_on_two_hosts_runs_on_glibc_2_17(self):
        # Started as a command, that loader would run a program's constructors twice.
        (PREFIX / "old").mkdir(exist_ok=True)
        run(TOOLCHAIN / "bin/patchelf", "--set-interpreter", LOADER, PREFIX / "bin/dapple", "--output", PREFIX / "old/dapple")
        (PREFIX / "old/dapple").chmod(0o755)
        bench = [*ON_OLD_GLIBC, PREFIX / "old/dapple", "bench"]
        with started(*THERE, *bench, "--server") as server:
            self.assertIn("Waiting on port", server.stdout.readline())
            for file in LOADER, GLIBC / "libc-2.17.so":
                self.assertIn(str(file.resolve()), Path(f"/proc/{server.pid}/maps").read_text())
            report = json.loads(run(*bench, "--connect", SERVER, "--time", "0.005", "--json", "--wait", "--sizes", "100k"))
            finish(server)
        self.assertEqual(report["server"], {"address": SERVER, "ia": "dapple"})
        self.assertGreater(len(report["results"]), 5)
        run(*bench, "--time", "0.01", "--wait", "--ia", "dapple-shm", "send-latency", "write-stream")

    def test_programs_of_that_time_run_through_dapple_run(self):
        for library, flags in ("dat2", []), ("dat", ["-DFOR_DAT_1_2"]):
            program = WORK / library
            run(TOOLCHAIN / f"bin/{TRIPLE}-gcc", "-D_GNU_SOURCE", *flags, f"-I{PREFIX}/include", ROOT / "tests/cli/old_program.c",
                f"-L{PREFIX}/lib", f"-l{library}", "-ldl", f"-Wl,--dynamic-linker={LOADER},-rpath,{GLIBC}", "-o", program)
            loaded, adapter = run(PREFIX / "bin/dapple", "run", program).splitlines()
            self.assertEqual((Path(loaded).parent, adapter), (PREFIX / "lib", "dapple"))

    def test_needs_only_glibc_and_for_cards_rdma_core(self):
        for binary in binaries():
            dynamic = run("readelf", "--dynamic", binary)
            needed = {name for name in re.findall(r"NEEDED.*\[(.*)\]", dynamic) if not (PREFIX / "lib" / name).exists()}
            if binary.name.startswith("libdappleofi"):
                needed.remove("libfabric.so.1")
            if re.match("libdaplo(fa|scm|ucm)", binary.name):
                needed -= {"libibverbs.so.1", "librdmacm.so.1", "libmlx5.so.1"}
                self.assertLessEqual(set(re.findall(r"IBVERBS_[\w.]+", run("objdump", "-T", binary))), {"IBVERBS_1.0", "IBVERBS_1.1"})
            self.assertEqual({name for name in needed if not re.match(r"lib(c|m|dl|rt|pthread)\.so|ld-linux", name)}, set(), binary)
            self.assertEqual([path for path in re.findall(r"PATH.*\[(.*)\]", dynamic) if not re.fullmatch(r"\$ORIGIN[^:]*", path)], [])

    def test_what_it_bundles_is_hidden_from_the_program(self):
        self.assertEqual([path for path in binaries() if not re.match("lib(dat|dapl|dapple)|dapple|mpxyd", path.name)], [])
        script = """if True:
            import ctypes, sys
            dat, handles = ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL), [ctypes.byref(ctypes.c_void_p()) for _ in "ab"]
            assert dat.dat_ia_openv(b"dapple", 8, *handles, 2, 0, 0) == 0
            assert "isal" in open("/proc/self/maps").read()
            assert [name for name in ("crc32_iscsi", "EVP_sha256") if hasattr(ctypes.CDLL(None), name)] == []"""
        run(sys.executable, "-S", "-c", script, PREFIX / "lib/libdat2.so.2")

    def test_what_it_bundles_keeps_its_licence(self):
        licensed = " ".join(path.parent.name for path in PREFIX.glob("share/doc/dapple/licences/*/*") if path.stat().st_size > 500)
        for package in "isa-l", "jansson", "elfutils", "openssl", "zlib":
            self.assertIn(package, licensed)

    def test_manual_links_to_what_it_holds(self):
        self.assertEqual(broken_installed_links(PREFIX), [])

    def test_any_user_can_use_it(self):
        self.assertEqual([path for path in PREFIX.rglob("*") if path.stat().st_mode & 0o004 == 0], [])

    def test_module_file(self):
        script = 'eval "$(modulecmd sh load dapple)" && command -v dapple && echo "$LD_LIBRARY_PATH"'
        output = run("sh", "-c", script, env=os.environ | {"MODULEPATH": str(PREFIX / "share/modulefiles")})
        self.assertEqual(output.splitlines(), [f"{PREFIX}/bin/dapple", f"{PREFIX}/lib"])


class Packages(unittest.TestCase):
    OLD = {"dapl": ("2.1.5", "/etc/rdma/dat.conf"), "compat-dapl": ("1.2.19", "/etc/rdma/compat-dapl/dat.conf"), "dapl-devel": ("2.1.5", None)}

    def make_old_package(self, name, version, conf):
        """Like Red Hat's in its name, version and configuration."""
        spec = WORK / f"{name}.spec"
        spec.write_text(
            f"Name: {name}\nEpoch: {int('compat' in name)}\nVersion: {version}\nRelease: 4\nSummary: -\nLicense: -\n%description\n"
            + (f"%install\necho shipped | install -D -m 644 /dev/stdin %{{buildroot}}{conf}\n%files\n%config(noreplace) {conf}\n" if conf else "%files\n")
        )
        run("rpmbuild", "-bb", "--define", f"_topdir {WORK}/old", spec)

    def test_stand_in_for_red_hats_and_keep_their_files(self):
        for name, (version, conf) in self.OLD.items():
            self.make_old_package(name, version, conf)
        system = WORK / "system"
        rpm = ["rpm", "--root", system, "--dbpath", "/rpm"]
        run(*rpm, "--install", "--nodeps", *WORK.glob("old/RPMS/*/*.rpm"))
        (system / "etc/rdma/dat.conf").write_text("edited\n")

        def assert_files_kept():
            kept = {str(path.relative_to(system)): path.read_text() for path in system.glob("etc/**/*") if path.is_file()}
            self.assertEqual(kept, {"etc/rdma/dat.conf": "edited\n", "etc/rdma/compat-dapl/dat.conf": "shipped\n"})

        run(*rpm, "--upgrade", "--nodeps", "--noscripts", *BUILD.glob("*.rpm"))
        assert_files_kept()
        self.assertEqual(sorted(run(*rpm, "-qa", "--qf", "%{NAME} ").split()), ["dapple", "dapple-devel", "dapple-libs"])
        run(*rpm, "-q", "--whatprovides", *self.OLD, "libdat2.so.2(DAT_2.0)(64bit)", "libdat.so.1(DAT_1.2)(64bit)")
        self.assertEqual(broken_installed_links(system / "usr"), [])
        run(system / "usr/bin/dapple", "bench", "--time", "0.01", "--wait", "send-latency")
        run(*rpm, "--erase", "--nodeps", "--noscripts", "dapple", "dapple-devel", "dapple-libs")
        assert_files_kept()

    def test_need_only_what_centos_7_has(self):
        for need in set(run("rpm", "-qp", "--requires", *BUILD.glob("*.rpm")).splitlines()):
            self.assertRegex(need, r"^(lib(c|m|dl|rt|pthread|dat2)\.so|ld-linux|rtld|/sbin/ldconfig|(config\()?dapple-libs|rpmlib\((?!.*(Zstd|Rich)))")


class Advice(unittest.TestCase):
    def in_path_of(self, tools, *command, status=0):
        """With no other programs than these, and a cache that is empty."""
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for name in "dirname", "uname", "sed", "cksum", "cut":
            (folder / name).symlink_to(shutil.which(name))
        for name, script in tools.items():
            (folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / name).chmod(0o755)
        return run(*command, status=status, env={"PATH": str(folder), "HOME": str(folder)})

    def test_without_micromamba(self):
        self.assertRegex(self.in_path_of({}, ROOT / "scripts/toolchain", "dist", status=77), r"needs micromamba.*sysroot_\S*=2.17")

    def test_on_red_hat(self):
        rpm = {"rpm": 'case "$*" in *isa-l* | *rdma*) exit 1 ;; esac'}
        advice = self.in_path_of(rpm, ROOT / "scripts/install-packages", "build", "verbs")
        self.assertIn("dnf install isa-l-devel rdma-core-devel\n", advice)
        self.assertNotIn("equivalents", advice)


unittest.main(verbosity=2)
