"""docs/reference agrees with the headers, and the man pages that are made of it lose nothing."""

import os
import re
import unittest
from pathlib import Path

from programs import run

ROOT, MAN = Path(__file__).resolve().parents[2], Path(os.environ["MAN_PAGES"])
FRONT = ROOT / "docs/reference/README.md"
PAGES = {path.stem: path.read_text() for path in FRONT.parent.glob("*.md") if path != FRONT}
CALL = r"(?:dats?|dapple)_\w+"
PROTOTYPE = rf"(?m)^(?:static __inline__ )?((?:DAT_RETURN |void \*?|const char \*)({CALL})\(([^)]*)\))"


def header(path):
    """Without its comments, and without the forms of DAT 1.2."""
    text = re.sub(r"(?s)/\*.*?\*/", "", path.read_text()).replace("\\\n", "")
    return re.sub(r"(?s)\n#else\n.*?\n#endif", "", text)


def squeezed(text):
    return " ".join(text.split()).replace("( ", "(")


HEADERS = {
    str(path.relative_to(ROOT / "include")): header(path)
    for path in [ROOT / "include/dapple.h", *ROOT.glob("include/dat2/*.h")]
}
ALL_HEADERS = "".join(HEADERS.values())
FUNCTIONS = {name: squeezed(whole) for whole, name, _ in re.findall(PROTOTYPE, ALL_HEADERS)}
MACROS = {name: (rest, body) for name, rest, body in re.findall(rf"#define ({CALL})(?:\(([^)]*)\))? (.*)", ALL_HEADERS)}
EXPORTS = set(re.findall(rf"({CALL});", (ROOT / "src/registry/libdat2.map").read_text()))
CALLS = EXPORTS | FUNCTIONS.keys() | MACROS.keys()


def names(page):
    return re.findall(CALL, page.split("\n\n")[1].partition(" - ")[0])


def synopsis(page):
    return page.split("```")[1]


def quoted(page):
    """The words that its text has in backquotes."""
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", re.sub(r"(?s)```.*?```", "", page)))))


def members(tag):
    body = re.search(rf"(?s)(?:enum|struct) {tag} {{(.*?)}}", ALL_HEADERS)[1]
    return set(re.findall(r"(\w+)(?: = \w+)?\s*(?:[,;]|$)", body))


class Reference(unittest.TestCase):
    def test_every_call_has_one_page(self):
        self.assertGreater(len(CALLS), 120)
        self.assertCountEqual([name for page in PAGES.values() for name in names(page)], CALLS)

    def test_front_page_leads_to_every_page(self):
        self.assertCountEqual(re.findall(r"(?m)^\| \[\w+\]\((\w+)\.md\)", FRONT.read_text()), PAGES)

    def test_links_to_a_call_lead_to_its_page(self):
        for page in PAGES.values():
            for name, target in re.findall(rf"\[({CALL})\]\((\w+)\.md", page):
                self.assertIn(name, names(PAGES[target]))

    def test_prototypes_are_those_of_the_headers(self):
        shown = set()
        for page in PAGES.values():
            included = "".join(HEADERS[name] for name in re.findall(r"#include <(.*)>", synopsis(page)))
            for whole, name, parameters in re.findall(PROTOTYPE, synopsis(page)):
                shown.add(name)
                with self.subTest(name):
                    self.assertIn(name, names(page))
                    self.assertTrue(name in included or name == "dats_get_ia_handle")
                    if name in FUNCTIONS:
                        self.assertEqual(squeezed(whole), FUNCTIONS[name])
                    elif name in MACROS:
                        self.check_macro(name, squeezed(parameters))
        self.assertEqual({name for name in CALLS - shown if "_collective_" not in name}, {"dat_query_counters", "dat_print_counters"})

    def check_macro(self, name, parameters):
        arguments, body = MACROS[name]
        if not arguments:  # It is another name for a function.
            return self.assertIn(f"({parameters})", FUNCTIONS[body.strip()])
        typed = re.findall(r"([\w ]+?\*?) ?(\w+)(?:, |$)", parameters)
        self.assertEqual([argument for _, argument in typed], re.findall(r"\w+", arguments))
        for kind, argument in typed:
            cast = re.search(rf"\(([\w *]+)\)\({argument}\)", body)
            if cast and cast[1] != "DAT_HANDLE":
                self.assertEqual(kind, cast[1])

    def test_every_argument_is_explained(self):
        """But for handles that are passed in, and what all queries take."""
        for title, page in PAGES.items():
            for _, name, parameters in re.findall(PROTOTYPE, synopsis(page)):
                arguments = re.findall(r"(\w+)(?:\[\])?(?:,|$)", re.sub(r"DAT_\w*HANDLE \w+", "", parameters))
                self.assertEqual(set(arguments) - {"mask", "param"} - quoted(page), set(), f"{name} in {title}")

    def test_every_constant_and_field_that_is_named_exists(self):
        known = set(re.findall(r"\w+", ALL_HEADERS)) | CALLS | {"dat_provider_init", "dat_provider_fini"}
        known |= set(re.findall(r'"(\w+)"', (ROOT / "src/base/settings.c").read_text()))
        known |= set(re.findall(r'\{"(\w+)",', "".join(path.read_text() for path in ROOT.glob("src/core/adapter/*.c"))))
        known |= {"AF_INET", "AF_INET6", "SOCK_STREAM", "SOCK_SEQPACKET", "IPPROTO_TCP", "sockaddr_in", "dat_ib_extensions", "dapple_"}
        for title, page in {**PAGES, "README": FRONT.read_text()}.items():
            self.assertEqual({word for word in quoted(page) if "_" in word[1:]} - known, set(), title)

    def test_lists_are_whole(self):
        for tag, title in {
            "dat_ep_attr": "dat_ep_create",
            "dat_srq_attr": "dat_srq_create",
            "dat_evd_flags": "dat_evd_create",
            "dat_mem_type": "dat_lmr_create",
            "dat_mem_priv_flags": "dat_lmr_create",
            "dat_completion_flags": "dat_ep_post_send",
            "dat_dto_completion_status": "dat_ep_post_send",
            "dat_dto_completion_event_data": "dat_ep_post_send",
            "dat_event_number": None,
            "dat_ib_event_number": None,
        }.items():
            missing = members(tag) - quoted(PAGES.get(title) or "".join(PAGES.values()))
            self.assertEqual({name for name in missing if not name.endswith("_BASE")}, set(), tag)

    def test_every_error_that_the_library_gives_is_explained(self):
        code = "".join(path.read_text() for top in ("core", "registry") for path in ROOT.glob(f"src/{top}/**/*.[ch]"))
        given = set(re.findall(r"DAT_ERROR\((DAT_\w+)", code))
        self.assertGreater(len(given), 15)
        self.assertEqual(given - set(re.findall(r"(?m)^\| `(\w+)`", "".join(PAGES.values()))), set())


class ManPages(unittest.TestCase):
    def test_format_without_warnings(self):
        self.assertEqual(run("mandoc", "-Tlint", "-Wwarning", MAN / "man7/dat.7", *(MAN / f"man3/{title}.3" for title in PAGES)), "")

    def test_every_call_has_a_file_that_leads_to_its_page(self):
        self.assertEqual({path.stem for path in MAN.glob("man3/*")}, CALLS)
        for title, page in PAGES.items():
            for name in set(names(page)) - {title}:
                self.assertEqual((MAN / f"man3/{name}.3").read_text(), f".so man3/{title}.3\n")

    def test_every_word_is_kept_in_its_order(self):
        for title, page in {**PAGES, "dat": FRONT.read_text()}.items():
            (file,) = MAN.glob(f"*/{title}.[37]")
            shown = re.sub(".\b", "", run("mandoc", "-Tascii", "-Owidth=1000", file))
            self.assertNotRegex(shown, r"`|(?<!char )\*\*|\]\(|\| ", title)
            source = re.sub(r"(?m)^\|.*\n\|-.*|\]\(.*?\)|^```c", " ", page)  # Without the heads of tables.
            rest = iter(re.findall(r"\w+", shown.lower()))
            self.assertEqual([word for word in re.findall(r"\w+", source.lower()) if word not in rest][:1], [], title)


unittest.main()
