"""`dapple info`."""

import json
import os
import unittest

from harness import COMMAND, HELPERS, HostCase, run


class Info(HostCase):
    def adapters(self, *names, **options):
        return {adapter["name"]: adapter for adapter in self.report("info", *names, **options)["adapters"]}

    def test_built_in_adapters(self):
        adapters = self.adapters()
        self.assertEqual(
            {name: adapter.get("transport") for name, adapter in adapters.items()},
            {"dapple": "shm,tcp", "dapple-shm": "shm", "dapple-tcp": "tcp", "dapple-tcp-lo": "tcp", "dapple-mcm": None,
             "dapple-iwarp": "iwarp", "dapple-iwarp-lo": "iwarp"},
        )
        self.assertEqual(adapters["dapple"]["limits"]["queue_depth"], 65536)
        self.assertRegex(self.output("info"), r"\ndapple +shm,tcp +127\.0\.0\.1 +1048576 +65536 +\d+ +2 GiB\n")

    def test_each_unusable_one_has_its_cause_and_cure(self):
        self.add_entry("no-library", library="libnonesuch.so")
        self.add_entry("no-interface", parameters="tcp nonesuch0")
        self.add_entry("old-api", api="u1.1 nonthreadsafe")
        self.add_entry("compat", api="u1.2 nonthreadsafe")
        self.add_entry("crashes", library=HELPERS / "libcrashing_provider.so")
        self.add_entry("good", api="u2.0 threadsafe")
        adapters = self.adapters()
        for name, cause, cure in [
            ("no-library", "cannot load the provider: libnonesuch.so", "install it"),
            ("no-interface", "nonesuch0", "ip address"),
            ("old-api", "version 1.1", "u2.0"),
            ("crashes", "died of SIGABRT", "repair or remove"),
            ("dapple-mcm", "mpxyd", "start it"),
        ]:
            with self.subTest(name):
                self.assertIs(adapters[name]["usable"], False)
                self.assertIn(cause, adapters[name]["cause"])
                self.assertIn(cure, adapters[name]["cure"])
        self.assertEqual((adapters["good"]["usable"], adapters["good"]["threadsafe"]), (True, True))
        self.assertEqual((adapters["compat"]["usable"], adapters["compat"]["api"]), (True, "1.2"))
        self.assertIn("crashes cannot be used: a process that opened it died", self.output("info"))

    def test_named_ones_decide_the_status(self):
        self.assertEqual(list(self.adapters("dapple-shm")), ["dapple-shm"])
        self.assertIn("no such adapter", self.adapters("dapple", "nonesuch", status=1)["nonesuch"]["cause"])
        self.assert_fails(run("info", "x" * 256), 1, "at most 255")
        self.adapters(status=1, command=self.copy_of_dapple(libraries=["libdat2.so.2"]))

    def test_a_forced_adapter_hides_no_other(self):
        report = self.report("info", env=os.environ | {"DAPPLE_IA": "dapple-shm"})
        self.assertEqual((report["forced"], len(report["adapters"])), ("dapple-shm", 7))

    def test_dat_conf_is_found_where_red_hat_keeps_it(self):
        def with_files(paths, *arguments):
            """In an /etc that has only those, each with an adapter that is named after it."""
            line = 'u2.0 nonthreadsafe default libdapple.so.2 dapl.2.0 "shm" ""'
            writes = "".join(f"echo '{path} {line}' >{path} && " for path in paths)
            script = f'mount -t tmpfs none /etc && mkdir /etc/rdma && {writes} exec "$@"'
            words = "--mount", "sh", "-c", script, "sh", COMMAND, *arguments
            return run(*words, command="unshare", env=os.environ | {"DAT_OVERRIDE": ""}).stdout

        usual, red_hats = "/etc/dat.conf", "/etc/rdma/dat.conf"
        for paths in [red_hats], [usual, red_hats], []:
            report = json.loads(with_files(paths, "info", "--json"))
            from_file = [each["name"] for each in report["adapters"] if each["usable"] and "/" in each["name"]]
            self.assertEqual((from_file, report["dat_conf"]), (paths[:1], paths[0] if paths else None))
        self.assertIn(f"{red_hats} is not read", with_files([usual, red_hats], "doctor", "--ia", "nonesuch"))
        self.assertIn(f"come from {red_hats}", with_files([red_hats], "info"))
        self.assertIn(f"{red_hats} has no wrong line", with_files([red_hats], "doctor"))

    def test_names_stay_text(self):
        self.add_entry('é漢 %s \\" \u009b' + os.fsdecode(b"\xff"))
        self.assertIn('é漢 %s " \u009b\\xff', self.adapters())
        self.assertIn('é漢 %s " \\xc2\\x9b\\xff  shm', self.output("info"))

    def test_colour_only_on_a_terminal(self):
        self.assertNotIn("\x1b", self.output("info"))
        self.assertIn(b"\x1b[", self.on_terminal("info"))
        for variable in {"NO_COLOR": "1"}, {"TERM": "dumb"}:
            self.assertNotIn(b"\x1b", self.on_terminal("info", "dapple", env=os.environ | variable))


if __name__ == "__main__":
    unittest.main()
