"""Builds a copy of the sources once, installs and packages it, removes the copy, and tries what is left."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from links import broken_installed_links
from programs import finish, run, serving

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
WORK = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))
PREFIX, STAGE, PACKAGES = WORK / "moved", WORK / "stage", WORK / "packages"
STAGED = STAGE / "opt/my dapple"


def copy_sources(copy):
    """What a clone would have once all is committed. It needs no repository."""

    def left_out(folder, names):
        return [name for name in names if name == ".git" or Path(folder) == ROOT and name.startswith("build")]

    shutil.copytree(ROOT, copy, symlinks=True, ignore=left_out)


def files(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def may_mount_the_system():
    """The root of a user namespace does not own the system's files, and a container's may not mount."""
    return os.stat("/etc").st_uid == os.geteuid() and subprocess.run(["unshare", "--mount", "true"]).returncode == 0


def setUpModule():
    for name in "MAKEFLAGS", "MAKELEVEL", "LD_LIBRARY_PATH", "DAPPLE_IA", "PREFIX", "LIBDIR", "DESTDIR", "VERBS":
        os.environ.pop(name, None)
    copy = WORK / "copy"
    copy_sources(copy)

    def make(*arguments):
        # Unoptimised, it builds four times as fast. Root's ldconfig is left to the test of the packages.
        cheap = dict(os.environ, CMAKE_BUILD_TYPE="Debug", DEB_BUILD_OPTIONS="noopt nostrip")
        run("make", "-C", copy, "BUILD=build", "refresh_loader=", *arguments, env=cheap)

    make("install", "VERBS=OFF", "PREFIX=/opt/my dapple", f"DESTDIR={STAGE}")
    make("install", f"PREFIX={WORK}/first")
    shutil.copytree(WORK / "first", PREFIX, symlinks=True)
    make("uninstall")
    make("deb")
    PACKAGES.mkdir()
    for package in copy.glob("build/*.deb"):
        shutil.move(package, PACKAGES)
    shutil.rmtree(copy)


class Prefix(unittest.TestCase):
    def assert_loads_from(self, prefix, program):
        loaded = re.search(r"libdat2\.so\.2 => (.*) \(", run("ldd", program))[1]
        self.assertEqual(Path(loaded).resolve(), (prefix / "lib/libdat2.so.2").resolve())

    def assert_answers(self, program):
        self.assert_loads_from(PREFIX, program)
        with serving(program) as server:
            self.assertEqual(run(program, "127.0.0.1", "moved"), "MOVED\n")
            finish(server)

    def test_pkg_config(self):
        command = """cc send_receive.c common.c -o "$1" $(pkg-config --cflags --libs dat2) \
            -Wl,-rpath,$(pkg-config --variable=libdir dat2) -H"""
        headers = run(
            *("sh", "-c", command, "sh", WORK / "send_receive"),
            cwd=PREFIX / "share/doc/dapple/examples",
            env=dict(os.environ, PKG_CONFIG_PATH=PREFIX / "lib/pkgconfig"),
        )
        self.assertRegex(headers, f"{PREFIX}/.*/dat2/udat.h")  # Debian's would compile too.
        self.assert_answers(WORK / "send_receive")

    def test_cmake(self):
        tree = WORK / "examples"
        run("cmake", "-S", PREFIX / "share/doc/dapple/examples", "-B", tree, f"-DCMAKE_PREFIX_PATH={PREFIX}")
        run("cmake", "--build", tree)
        self.assert_answers(tree / "send_receive")

    def test_dtest(self):
        run(ROOT / "tests/clients/run", "--lib", PREFIX / "lib", "--adapter", "dapple", "dtest-small")

    def test_programs_find_their_libraries(self):
        self.assert_loads_from(PREFIX, PREFIX / "bin/mpxyd")
        self.assert_loads_from(PREFIX, PREFIX / "bin/dapple")

    def test_has_every_man_page(self):
        pages = {f"man{page.suffix[1:]}/{page.name}" for page in ROOT.glob("man/*")}
        self.assertLessEqual(pages | {"man7/dat.7"}, files(PREFIX / "share/man"))

    def test_man_finds_a_call_by_the_path_alone(self):
        page = run("man", "3", "dat_cr_reject", env={"PATH": f"{PREFIX}/bin:/usr/bin"})
        self.assertIn("DAT_RETURN dat_cr_accept(", page)

    def test_manual_links_to_what_is_installed(self):
        self.assertEqual(broken_installed_links(PREFIX), [])

    def test_uninstall_leaves_no_file(self):
        self.assertEqual(files(WORK / "first"), set())

    def test_destdir_gets_the_same_files_but_for_verbs(self):
        verbs = {f"lib/libdap{name}.so{version}" for name in ("lofa", "loscm", "loucm", "pleofi") for version in ("", ".2")}
        self.assertEqual(files(STAGE), {f"opt/my dapple/{name}" for name in files(PREFIX) - verbs})
        self.assertIn('ExecStart="/opt/my dapple/bin/mpxyd" ', (STAGED / "lib/systemd/system/mpxyd.service").read_text())

    def test_works_without_rdma_core(self):
        binaries = [*STAGED.glob("bin/*"), *STAGED.glob("lib/*.so.2")]
        self.assertNotRegex(run("readelf", "--dynamic", *binaries), "libibverbs|librdmacm|libfabric")
        self.assert_loads_from(STAGED, STAGED / "bin/dapple")
        run(STAGED / "bin/dapple", "bench", "--ia", "dapple-tcp-lo", "--time", "0.01", "send-latency")


class Packages(unittest.TestCase):
    def test_rdma_core_is_only_recommended(self):
        (library,) = PACKAGES.glob("libdapple2_*.deb")
        self.assertRegex(run("dpkg-deb", "--field", library, "Recommends"), "libfabric1.*libibverbs1.*librdmacm1")
        for package in PACKAGES.iterdir():
            self.assertNotRegex(run("dpkg-deb", "--field", package, "Depends"), "libibverbs|librdmacm|libfabric|libdapl2")

    def test_manual_links_to_what_is_installed(self):
        (package,) = PACKAGES.glob("dapple_*.deb")
        run("dpkg-deb", "--extract", package, WORK / "unpacked")
        self.assertEqual(broken_installed_links(WORK / "unpacked/usr"), [])

    def test_version_is_the_librarys(self):
        version = run("pkg-config", "--modversion", PREFIX / "lib/pkgconfig/dat2.pc")
        for package in PACKAGES.iterdir():
            self.assertEqual(run("dpkg-deb", "--field", package, "Version"), version)

    @unittest.skipUnless(may_mount_the_system(), "only the real root can install in an overlay of the system")
    def test_stand_in_for_debians(self):
        run(HERE / "scratch-system", HERE / "replace-libdapl", PACKAGES, ROOT / "tests/clients/run")


unittest.main(verbosity=2)
