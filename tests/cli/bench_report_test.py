"""The arithmetic behind the table of `make bench`, on made-up rounds."""

import unittest

from plan import Row
from report import Round, markdown, summarise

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
        row = summary(Row("shm", "send-latency", 0.8), *rounds)
        self.assertEqual((row["ratio_to_best_peer"], row["met"]), (0.8, True))
        self.assertEqual((row["medians"]["Dapple"], row["medians"]["A"]), (0.25, 0.5))
        self.assertIs(summary(Row("shm", "send-latency", 0.81), *rounds)["met"], False)

    def test_table(self):
        rows = [
            summary(Row("shm", "send-rate", 0.7), {"Dapple": 2e7}),
            summary(Row("tcp", "send-bandwidth", 0.9), {"Dapple": 4000, "CRC": 3000, "A": 5000}),
        ]
        run = {"machine": "M", "cpus": [0, 1], "rounds": 1, "settings": {}, "failures": []}
        self.assertEqual(
            markdown(run | {"contestants": ROLES, "rows": rows}).splitlines()[:4],
            [
                "| Test                          | Dapple |           CRC |     A | To best peer |         Target |",
                "| ----------------------------- | -----: | ------------: | ----: | -----------: | -------------: |",
                "| shm, 8 B send rate, million/s |   20.0 |               |       |              | 0.70x, no peer |",
                "| tcp, 1 MiB send, MiB/s        |  4,000 | 3,000 (0.75x) | 5,000 |        0.80x |  0.90x, missed |",
            ],
        )


if __name__ == "__main__":
    unittest.main()
