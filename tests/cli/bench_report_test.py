"""The arithmetic behind the table of `make bench`, on made-up rounds."""

import unittest
from xml.etree import ElementTree

import plot
import scale
from plan import MIB, Row
from report import Round, markdown, summarise, sweep_table

ROLES = {"Dapple": "dapple", "CRC": "variant", "A": "peer", "B": "peer", "Limit": "limit"}


def summary(row, *speeds):
    return summarise(row, [Round(each, [0.1, 0.3]) for each in speeds], ROLES)


class Report(unittest.TestCase):
    def test_ratio_is_the_median_of_each_rounds_ratio_to_its_best_peer(self):
        rounds = [
            {"Dapple": 1e6, "A": 2e6, "B": 1e6, "Limit": 9e7},
            {"Dapple": 4e6, "A": 1e6, "B": 5e6, "Limit": 9e7},
            {"Dapple": 9e6, "A": 3e6, "Limit": 9e7},
        ]
        row = summary(Row("shm", "send-latency", 8, 0.8), *rounds)
        self.assertEqual((row["ratio_to_best_peer"], row["met"]), (0.8, True))
        self.assertEqual((row["medians"]["Dapple"], row["medians"]["A"]), (0.25, 0.5))
        self.assertIs(summary(Row("shm", "send-latency", 8, 0.81), *rounds)["met"], False)

    def test_row_that_no_peer_can_enter_is_judged_by_the_limit(self):
        row = summary(Row("shm", "watch-latency", 8, 0.8), {"Dapple": 7e5, "Limit": 1e6})
        self.assertEqual((row["ratio_to_limit"], row["met"]), (0.7, False))

    def test_sweep_shows_its_misses_and_is_plotted(self):
        rows = [
            summary(Row("shm", "send-latency", 8, 0.9), {"Dapple": 1e6, "A": 2e6}),
            summary(Row("shm", "send-latency", 2048, 0.9), {"Dapple": 1e5, "A": 1e5}),
        ]
        lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in sweep_table(rows).splitlines()]
        self.assertEqual(lines[2:], [["8 B", "1.00", "0.50x, missed"], ["2 KiB", "10.0", "1.00x"]])
        curves = ElementTree.fromstring(plot.svg(rows)).findall(".//{*}polyline")
        # Three decades from 0.1 to 100 in 270 pixels, with Dapple drawn last.
        self.assertEqual([curve.get("points") for curve in curves], ["60,247 460,130", "60,220 460,130"])

    def test_check_at_scale_goes_by_the_median_ratio(self):
        rounds = [scale.Check("t", value, "r", rivals, 1.5) for value, rivals in [(2, 1), (4, 5), (16, 10)]]
        (check,) = scale.summarise(rounds)
        self.assertEqual((check["value"], check["rivals_value"], check["ratio"], check["met"]), (4, 5, 1.6, False))

    def test_table(self):
        rows = [
            summary(Row("shm", "send-rate", 8, 0.7), {"Dapple": 2e7}),
            summary(Row("tcp", "send-bandwidth", MIB, 0.9), {"Dapple": 4000, "CRC": 3000, "A": 5000}),
        ]
        run = {"machine": "M", "cpus": [0, 1], "rounds": 1, "settings": {}, "failures": []}
        run |= {"sweep": [], "scale": [], "habits": []}
        self.assertEqual(
            markdown(run | {"contestants": ROLES, "rows": rows}).splitlines()[:4],
            [
                "| Test                          | Dapple |           CRC |     A | To limit | To best peer |         Target |",
                "| ----------------------------- | -----: | ------------: | ----: | -------: | -----------: | -------------: |",
                "| shm, 8 B send rate, million/s |   20.0 |               |       |          |              | 0.70x, no peer |",
                "| tcp, 1 MiB send, MiB/s        |  4,000 | 3,000 (0.75x) | 5,000 |          |        0.80x |  0.90x, missed |",
            ],
        )


if __name__ == "__main__":
    unittest.main()
