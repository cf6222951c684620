"""Our libdat2 and Debian's export the same symbols, and pass each call to the same entry of a provider's table."""

import ctypes
import os
import re
import subprocess
import unittest
from ctypes import byref, c_char_p, c_uint32, c_void_p
from pathlib import Path

NEW, OLD = os.environ["NEW_LIBDAT"], os.environ["OLD_LIBDAT"]
UDAT_H = (Path(__file__).resolve().parents[2] / "include/dat2/udat.h").read_text()
INVALID_HANDLE = 0x8005

# The registry's own work, which tests/registry covers. All other calls just pass through.
NOT_FORWARDED = r"dat_(ia_openv|ia_close|extension_op|strerror|registry_.*)|dats_.*"

# Every parameter of a forwarded call is passed like one integer or two, so one type of function can stand for all.
WORDS = 13
Entry = ctypes.CFUNCTYPE(c_uint32, *[c_void_p] * WORDS)
TABLE_SIZE, IA_OPEN = 81, 2


def symbols(path):
    lines = subprocess.check_output(["nm", "-D", "--defined-only", path], text=True).splitlines()
    return {tuple(line.split()[1:]) for line in lines}


FUNCTIONS = [name.split("@")[0] for kind, name in symbols(OLD) if kind == "T"]
FORWARDED = [name for name in FUNCTIONS if not re.fullmatch(NOT_FORWARDED, name)]


def parameters(name):
    return re.search(rf"DAT_RETURN {name}\(([^)]*)\)", UDAT_H)[1]


class Registry:
    """A libdat2 with one open IA, whose provider answers each call with the number of the entry called."""

    def __init__(self, path):
        self.library = ctypes.CDLL(path)
        self.entries = [Entry(lambda *words, n=n: self.enter(n, words)) for n in range(TABLE_SIZE)]
        self.table = (Entry * TABLE_SIZE)(*self.entries)
        self.first_word = c_void_p(ctypes.addressof(self.table))
        self.object = ctypes.addressof(self.first_word)
        self.ia, self.is_open = c_void_p(), False
        info = b"traced".ljust(256, b"\0") + bytes((c_uint32 * 3)(2, 0, 0))
        assert self.library.dat_registry_add_provider(self.table, info) == 0
        assert self.library.dat_ia_openv(b"traced", 1, byref(c_void_p()), byref(self.ia), 2, 0, 0) == 0
        self.is_open = True

    def enter(self, number, words):
        self.words = words
        if number == IA_OPEN:
            c_void_p.from_address(words[3]).value = self.object
        return number if self.is_open else 0

    def call(self, name, handle):
        return Entry((name, self.library))(handle, *range(101, 100 + WORDS))

    def strerror(self, status):
        texts = c_char_p(), c_char_p()
        return self.library.dat_strerror(c_uint32(status), *map(byref, texts)), *(text.value for text in texts)


os.environ["DAT_OVERRIDE"] = os.devnull
new, old = Registry(NEW), Registry(OLD)


class Agreement(unittest.TestCase):
    def test_symbols(self):
        self.assertEqual(len(FUNCTIONS), 74)
        added = {symbol for symbol in symbols(NEW) if "DAPPLE_1." in symbol[1]}
        self.assertEqual(symbols(NEW) - added, symbols(OLD))
        headers = "".join(path.read_text() for path in (Path(__file__).resolve().parents[2] / "include").rglob("*.h"))
        declared = set(re.findall(r"^(?:DAT_RETURN |void \*?|const char \*)((?:dat|dapple)_\w+)\([^{;]*;", headers, re.M))
        self.assertEqual({name.split("@")[0] for kind, name in added if kind == "T"}, declared - set(FUNCTIONS))

    def test_libraries_allocate_only_in_ways_that_programs_replace(self):
        """MVAPICH2 brings its own malloc(), memalign() and free(), from before there was an aligned_alloc()."""
        libraries = list(Path(NEW).parent.glob("libda*.so.2"))
        self.assertGreater(len(libraries), 1)
        for library in libraries:
            imports = subprocess.check_output(["nm", "-D", "--undefined-only", library], text=True)
            self.assertNotIn("aligned_alloc", imports, library)

    def test_soname_and_link(self):
        self.assertRegex(subprocess.check_output(["objdump", "-p", NEW], text=True), r"SONAME +libdat2\.so\.2\n")
        self.assertTrue(Path(NEW).with_name("libdat2.so").samefile(NEW))

    def test_calls_reach_their_entry_with_their_arguments(self):
        for name in FORWARDED:
            with self.subTest(name):
                text = parameters(name)
                words = 1 + text.count(",") + len(re.findall("DAT_REGION_DESCRIPTION|DAT_OS_WAIT_PROXY_AGENT", text))
                for by_number in {"DAT_IA_HANDLE": [True], "DAT_HANDLE": [True, False]}.get(text.split()[0], [False]):
                    self.assertEqual(*(each.call(name, each.ia if by_number else each.object) for each in (new, old)))
                    self.assertEqual(new.words[:words], (new.object, *range(101, 100 + words)))

    def test_null_handles(self):
        for name in FORWARDED:
            self.assertEqual(new.call(name, None), old.call(name, None), name)

    def test_a_number_is_no_other_handle(self):
        for name in FORWARDED:
            takes_ia = parameters(name).split()[0] in ("DAT_IA_HANDLE", "DAT_HANDLE")
            for number in [2, 4095, 65535] + [new.ia.value] * (not takes_ia):
                self.assertEqual(new.call(name, number) >> 16, INVALID_HANDLE, name)

    def test_strerror_gives_every_name(self):
        header = (Path(__file__).resolve().parents[2] / "include/dat2/dat_error.h").read_text()
        types = re.findall(r"\t(DAT_\w+) = (0x[0-3]\w+)", header)  # Not DAT 1.2's 0xFFFF0000.
        subtypes = re.findall(r"\t(DAT_\w+),?\n", header)
        self.assertEqual((len(types), len(subtypes)), (26, 104))
        for name, value in types:
            for error_class in (0, 0x80000000) * (name != "DAT_EXTENSION_BASE"):
                self.assertEqual(new.strerror(error_class | int(value, 16)), (0, name.encode(), b""))
        for value, name in list(enumerate(subtypes))[1:]:
            self.assertEqual(new.strerror(0x80010000 | value), (0, b"DAT_ABORT", name.encode()))

    def test_every_event_and_status_has_its_name(self):
        headers = "".join(path.read_text() for path in (Path(__file__).resolve().parents[2] / "include/dat2").glob("*.h"))

        def constants(tag):
            return re.findall(r"\t(DAT_\w+)(?: = (\w+))?", re.search(rf"(?s)enum {tag} {{(.*?)}}", headers)[1])

        events = {int(value, 0): name for name, value in constants("dat_event_number") if "RANGE" not in name}
        events.update(enumerate((name for name, _ in constants("dat_ib_event_number")), 0x40000))
        statuses = {int(value): name for name, value in constants("dat_dto_completion_status")}
        self.assertEqual((len(events), len(statuses)), (26, 13))
        for function, names, unknown in (
            (new.library.dapple_event_name, events, "an unknown event"),
            (new.library.dapple_dto_status_name, statuses, "an unknown status"),
        ):
            function.restype = c_char_p
            for value in *names, 0, 13, 0x4009, 2**32 - 1:
                self.assertEqual(function(c_uint32(value)).decode(), names.get(value, unknown))

    def test_strerror_of_unknown_codes(self):
        for status in (0x00990000, 0x00010999):
            self.assertEqual(new.strerror(status)[:2], old.strerror(status)[:2])


unittest.main()
