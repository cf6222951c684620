"""Which adapters a program finds, given a dat.conf and an environment. Each probe is a new process."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

PROBE, MOCK, LIBDAT = (os.environ[name] for name in ("PROBE", "MOCK", "LIBDAT"))
OK, NOT_FOUND = "= DAT_SUCCESS", "= DAT_PROVIDER_NOT_FOUND DAT_NAME_NOT_REGISTERED"


def entry(name, parameters="", library=MOCK, version="u2.0", threads="nonthreadsafe"):
    return f'{name} {version} {threads} default "{library}" mock.1.0 "{parameters}" ""\n'


def session(name, parameters):
    """What one open and close of the mock prints."""
    return [f"init {name} [{parameters}]", f"open {name}", f"fini {name}", OK]


class Probing(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.conf = self.folder / "dat.conf"
        self.conf.write_text("")

    def probe(self, actions, *complaints, **variables):
        """Returns the lines of stdout. Each line of stderr must match its complaint."""
        environment = {**os.environ, "DAT_OVERRIDE": str(self.conf), "DAPPLE_IA": "", **variables}
        result = subprocess.run(
            [PROBE, *actions.split()], env=environment, cwd=self.folder, capture_output=True, text=True, timeout=60
        )
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertEqual(len(result.stderr.splitlines()), len(complaints), result.stderr)
        for line, complaint in zip(result.stderr.splitlines(), complaints):
            self.assertRegex(line, rf"^dapple: \S+\[\d+\]: {complaint}")
        return result.stdout.splitlines()

    def listed(self, *complaints, **variables):
        *lines, status = self.probe("list 1000", *complaints, **variables)
        self.assertEqual(status, OK)
        return lines

    def builtins(self):
        return self.listed(DAT_OVERRIDE=os.devnull)


class Listing(Probing):
    def test_builtins_need_no_file(self):
        names = self.builtins()
        self.assertEqual(len(names), len(set(names)))
        self.assertLessEqual({"dapple u2.0 nonthreadsafe", "dapple-shm u2.0 nonthreadsafe"}, set(names))

    def test_file_comes_first_and_a_repeated_key_once(self):
        self.conf.write_text(
            entry("b") + entry("a", library="missing.so") + entry("b") + entry("b", threads="threadsafe")
            + entry("b", version="u1.2")
        )
        expected = ["b u2.0 nonthreadsafe", "a u2.0 nonthreadsafe", "b u2.0 threadsafe", "b u1.2 nonthreadsafe"]
        self.assertEqual(self.listed(), expected + self.builtins())

    def test_short_list_is_cut_and_empty_one_gives_the_total(self):
        self.conf.write_text(entry("a") + entry("b"))
        self.assertEqual(self.probe("list 1"), ["a u2.0 nonthreadsafe", OK])
        total = 2 + len(self.builtins())
        self.assertEqual(self.probe("list 0"), [f"total {total}", "= DAT_INVALID_PARAMETER DAT_INVALID_ARG1"])

    def test_debians_file(self):
        lines = [line.split() for line in Path("/etc/dat.conf").read_text().splitlines()]
        expected = list(dict.fromkeys(" ".join(line[:3]) for line in lines if line and not line[0].startswith("#")))
        self.assertIn("ofa-v2-ib0 u2.0 nonthreadsafe", expected)
        self.assertEqual(self.listed(DAT_OVERRIDE=""), expected + self.builtins())


class BadFiles(Probing):
    def test_wrong_line_is_reported_once_with_file_line_and_cause(self):
        self.conf.write_text(entry("a") + entry("b", threads="safe") + entry("c", "p"))
        output = self.probe("list 2 open c", f"{re.escape(str(self.conf))}:2: .*threadsafe or nonthreadsafe")
        self.assertEqual(output, ["a u2.0 nonthreadsafe", "c u2.0 nonthreadsafe", OK, *session("c", "p")])

    def test_many_wrong_lines_are_summed_up(self):
        self.conf.write_text("wrong\n" * 1000 + entry("a"))
        self.assertEqual(self.listed(*[".*line ignored"] * 20, ".*980 more")[0], "a u2.0 nonthreadsafe")

    def test_unreadable_override_leaves_only_the_builtins(self):
        for path, cause in (("nowhere", "No such file"), (".", "Is a directory"), ("a\nb", "No such file")):
            self.assertEqual(self.listed(f"cannot read .*{cause}.*DAT_OVERRIDE", DAT_OVERRIDE=path), self.builtins())

    def test_utf16_is_named(self):
        self.conf.write_text(entry("a"), encoding="utf-16")
        self.assertEqual(self.listed(".*dat.conf: .*UTF-16; save it as UTF-8"), self.builtins())

    def test_what_could_block_is_refused(self):
        os.mkfifo(self.folder / "pipe")
        master, terminal = os.openpty()
        self.addCleanup(os.close, master)
        self.addCleanup(os.close, terminal)
        for path in "pipe", os.ttyname(terminal):
            self.assertEqual(self.listed(f"cannot read {path}: .*could block", DAT_OVERRIDE=path), self.builtins())

    def test_file_as_people_save_it(self):
        text = f'\ufeff# Caf\u00e9\r\n\r\n\ta\tU2.0\tNonThreadSafe\tDEFAULT\t"{MOCK}"\tMOCK.1.0\t"p"\t"" # \u00e9\u00a0!'
        self.conf.write_bytes(text.encode())
        self.assertEqual(self.probe("open a"), session("a", "p"))

    def test_size_limit(self):
        full = "".join(entry(f"n{n}", library="l") for n in range(18000)).ljust(1 << 20, "#")
        self.conf.write_text(full)
        self.assertEqual(self.probe("list 0")[0], f"total {18000 + len(self.builtins())}")
        self.conf.write_text(full + "#")
        self.assertEqual(self.listed(".*larger than 1 MiB"), self.builtins())
        os.truncate(self.conf, 1 << 36)
        self.assertEqual(self.listed(".*larger than 1 MiB"), self.builtins())
        self.assertEqual(self.listed(".*larger than 1 MiB", DAT_OVERRIDE="/dev/zero"), self.builtins())


class Opening(Probing):
    def test_each_first_open_loads_and_each_last_close_unloads(self):
        self.conf.write_text(entry("a", "ib0 0"))
        self.assertEqual(self.probe("open a query a"), session("a", "ib0 0") * 2)

    def test_thread_safety_must_match(self):
        self.conf.write_text(entry("a", "plain") + entry("b", "plain") + entry("b", "safe", threads="threadsafe"))
        output = self.probe("open-threadsafe a open-threadsafe b", "a: .* nonthreadsafe, .* asks for u2.0 threadsafe")
        self.assertEqual(output, [NOT_FOUND, *session("b", "safe")])

    def test_unknown_name(self):
        self.assertEqual(self.probe("open x query x", *["x: no such adapter.*DAPPLE_IA=dapple"] * 2), [NOT_FOUND] * 2)

    def test_unloadable_library_gives_one_line_with_entry_cause_and_cure(self):
        for library, cause in (
            ("missing.so", "missing.so: cannot open"),
            (self.conf, "dat.conf: invalid ELF header"),
            ("libm.so.6", "undefined symbol: dat_provider_init"),
        ):
            self.conf.write_text(entry("a", library=library) * 2)
            self.assertEqual(self.probe("open a", f"a: .*{cause}.*correct the entry"), [NOT_FOUND])

    def test_provider_that_adds_no_table(self):
        self.conf.write_text(entry("a", "silent"))
        self.assertEqual(self.probe("open a", 'a: .*no adapter for "silent"'), ["init a [silent]", NOT_FOUND])

    def test_later_line_serves_if_earlier_library_does_not_load(self):
        self.conf.write_text(entry("a", library="missing.so") + entry("a", "second") + entry("a", "third"))
        self.assertEqual(self.probe("open a"), session("a", "second"))

    def test_failed_open_never_falls_back(self):
        self.conf.write_text(entry("a", "absent") + entry("a", "second"))
        failed = [*session("a", "absent")[:-1], "= DAT_INSUFFICIENT_RESOURCES DAT_RESOURCE_DEVICE"]
        self.assertEqual(self.probe("open a query a"), failed * 2)

    def test_trying_each_entry_in_turn_reaches_the_good_one_and_leaks_nothing(self):
        self.conf.write_text(
            entry("absent", "absent") + entry("old", version="u1.2") + entry("missing", library="missing.so")
            + entry("good")
        )
        count = "count /proc/self/fd count /proc/self/task"
        output = self.probe(f"{count} open absent open old open missing open good {count}", "old: .*u1.2", "missing: ")
        failures = ["= DAT_INSUFFICIENT_RESOURCES DAT_RESOURCE_DEVICE", NOT_FOUND, NOT_FOUND]
        self.assertEqual(output[-8:], [*failures, OK, *output[:4]])

    def test_file_may_redefine_a_builtin(self):
        self.conf.write_text(entry("dapple", "mine"))
        self.assertEqual(self.probe("open dapple"), session("dapple", "mine"))
        self.assertCountEqual(self.listed(), self.builtins())


class Forcing(Probing):
    def test_every_open_and_the_list_use_that_name(self):
        self.conf.write_text(entry("a", "first") + entry("b", "second"))
        output = self.probe("open a open unknown query a list 9", DAPPLE_IA="b")
        self.assertEqual(output, [*session("b", "second") * 3, "b u2.0 nonthreadsafe", OK])

    def test_builtin_is_listed_alone(self):
        self.assertEqual(self.listed(DAPPLE_IA="dapple"), ["dapple u2.0 nonthreadsafe"])

    def test_wrong_name_is_blamed_on_the_variable(self):
        self.conf.write_text(entry("a"))
        output = self.probe("list 9 open a", "typo: no such adapter.*DAPPLE_IA a name", DAPPLE_IA="typo")
        self.assertEqual(output, ["typo u2.0 nonthreadsafe", OK, NOT_FOUND])
        self.probe("open a", "DAPPLE_IA is too long", DAPPLE_IA="x" * 256)


class Builtins(Probing):
    """A copy of libdat2 in a folder that only a relative path names."""

    def setUp(self):
        super().setUp()
        (self.folder / "lib").mkdir()
        shutil.copy(LIBDAT, self.folder / "lib")

    def test_provider_is_found_beside_the_registry_with_either_flag(self):
        shutil.copy(MOCK, self.folder / "lib/libdapple.so.2")
        output = self.probe("chdir / open dapple open-threadsafe dapple-shm", LD_LIBRARY_PATH="lib")
        self.assertEqual(output, [OK, *session("dapple", "auto"), *session("dapple-shm", "shm")])

    def test_missing_provider_is_named(self):
        output = self.probe("open dapple", "dapple: .*/lib/libdapple.so.2.*in one folder", LD_LIBRARY_PATH="lib")
        self.assertEqual(output, [NOT_FOUND])


class RealProviders(Probing):
    def test_builtins_work_with_no_file_and_leave_nothing_behind(self):
        count = "count /proc/self/fd"
        output = self.probe(f"{count} open dapple open-threadsafe dapple-shm query dapple {count}")
        self.assertEqual(output[2:], [OK] * 3 + output[:2])

    def test_file_may_name_dapples_provider(self):
        library = Path(LIBDAT).with_name("libdapple.so.2")
        self.conf.write_text(entry("a", "shm", library) + entry("a", "auto", library, threads="threadsafe"))
        self.assertEqual(self.probe("open a open-threadsafe a query a"), [OK] * 3)

    def test_absent_device_is_named_on_stderr_alone_with_the_cure(self):
        for provider in ("daploscm", "daploucm"):
            self.conf.write_text(entry("card", "mlx5_99 1", f"lib{provider}.so.2"))
            (status,) = self.probe("open card", "card: there is no RDMA device mlx5_99; name one")
            self.assertNotEqual(status, OK)

    def test_dead_entries_of_every_kind_leak_nothing_on_the_way_to_a_good_one(self):
        dead = {
            "tcp": entry("tcp", "tcp absent0", "libdapple.so.2"),
            "cma": entry("cma", "absent0 0", "libdaplofa.so.2"),
            "scm": entry("scm", "mlx5_99 1", "libdaploscm.so.2"),
            "ucm": entry("ucm", "mlx5_99 1", "libdaploucm.so.2"),
            "old": entry("old", "shm", "libdapple.so.2", version="u1.2"),
            "missing": entry("missing", library="missing.so"),
        }
        self.conf.write_text("".join(dead.values()) + entry("good", "shm", "libdapple.so.2"))
        count = "count /proc/self/fd count /proc/self/task"
        opens = " ".join(f"open {name}" for name in dead)
        output = self.probe(f"{count} {opens} open good {count}", *(f"{name}: " for name in dead))
        self.assertNotIn(OK, output[4:-5])
        self.assertEqual(output[-5:], [OK, *output[:4]])


class OldProviders(Probing):
    """Without a card, the proof that one was loaded and called is its own complaint."""

    def test_they_answer_as_under_their_own_registry(self):
        debians = os.environ["DEBIAN_LIBRARIES"]
        for provider, tag in (("ofa", "CMA"), ("oscm", "SCM"), ("oucm", "UCM")):
            self.conf.write_text(entry("old", "nowhere0 1", f"{debians}/libdapl{provider}.so.2"))
            new, old = (self.probe("open old query old", LD_LIBRARY_PATH=path) for path in ("", debians))
            self.assertRegex(new[0], f":{tag}:.*open_hca")
            self.assertEqual(*([line for line in output if line.startswith("=")] for output in (new, old)))


unittest.main()
