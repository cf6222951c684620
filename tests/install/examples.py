"""The examples do what examples/README.md says."""

import contextlib
import os
import unittest
from pathlib import Path

from programs import finish, run, serving, started

SEND_RECEIVE, WRITE_READ, EPOLL_SERVER, KV_SERVER, KV_CLIENT = (
    Path(os.environ["EXAMPLES"], name) for name in ("send_receive", "write_read", "epoll_server", "kv_server", "kv_client")
)


def kv(*commands):
    return [KV_CLIENT, "127.0.0.1", *(str(word) for command in commands for word in command)]


class SharedMemory(unittest.TestCase):
    adapter = ""  # The examples' own choice.

    def setUp(self):
        os.environ["DAPPLE_IA"] = self.adapter

    def test_send_receive(self):
        with serving(SEND_RECEIVE) as server:
            answers = run(SEND_RECEIVE, "127.0.0.1", "one", "", "x" * 255, "four")
            self.assertEqual(answers.splitlines(), ["ONE", "", "X" * 255, "FOUR"])
            self.assertEqual(finish(server), "")

    def test_write_read(self):
        with serving(WRITE_READ) as server:
            self.assertEqual(run(WRITE_READ, "127.0.0.1", "for sale"), "the board said: nothing yet\n")
            self.assertEqual(finish(server), "the board says: for sale\n")

    def test_epoll_server_serves_many_at_once_and_outlives_a_killed_one(self):
        with serving(EPOLL_SERVER) as server, contextlib.ExitStack() as stack:
            # Its answers fill the pipe, so it stays connected.
            stalled = stack.enter_context(started(SEND_RECEIVE, "127.0.0.1", *["a" * 255] * 2000))
            self.assertEqual(stalled.stdout.readline(), "A" * 255 + "\n")

            words = [[f"client{client}word{word}" for word in range(20)] for client in range(3)]
            clients = [stack.enter_context(started(SEND_RECEIVE, "127.0.0.1", *own)) for own in words]
            for client, own in zip(clients, words):
                self.assertEqual(finish(client).split(), [word.upper() for word in own])

            stalled.kill()
            stalled.wait()
            self.assertEqual(run(SEND_RECEIVE, "127.0.0.1", "last"), "LAST\n")
            server.terminate()
            self.assertRegex(finish(server), "served 5 clients\n$")

    def test_store_keeps_values_and_counters(self):
        key, value = "k" * 32, "v" * 216
        with serving(KV_SERVER):
            self.assertEqual(run(*kv(("put", "a", "first"), ("put", key, value), ("add", "a", 5), ("put", "a", "2"))), "5\n")
            answers = run(*kv(("get", "a"), ("get", key), ("add", "a", -7), ("add", "new", 0), ("get", "new")))
            self.assertEqual(answers.splitlines(), ["2", value, "-2", "0", ""])
            self.assertIn('there is no key "b"', run(*kv(("get", "b")), status=1))
            self.assertIn("at most 32 bytes", run(*kv(("get", key + "k")), status=2))
            self.assertIn("no number", run(*kv(("add", "a", "1x")), status=2))
            self.assertIn("usage", run(*kv(("put", "a")), status=2))

    def test_store_loses_nothing_to_more_clients_than_it_has_buffers(self):
        with serving(KV_SERVER) as server, contextlib.ExitStack() as stack:
            # Its answers fill the pipe, so it stays connected.
            doomed = stack.enter_context(started(*kv(("put", "long", "x" * 216), *[("get", "long")] * 1000)))
            doomed.stdout.readline()

            def commands(client):
                for turn in range(10):
                    yield from [("add", "tickets", 1), ("put", f"{turn}-{client}", client * turn)]
                    yield from [("put", "shared", f"{client:02}" * 108), ("get", "shared")]

            clients = [stack.enter_context(started(*kv(*commands(client)))) for client in range(12)]
            doomed.kill()
            answers = [line for client in clients for line in finish(client).splitlines()]
            self.assertEqual(sorted(map(int, answers[::2])), list(range(1, 121)))
            self.assertLessEqual(set(answers[1::2]), {f"{client:02}" * 108 for client in range(12)})
            values = {f"{turn}-{client}": str(client * turn) for client in range(12) for turn in range(10)}
            self.assertEqual(run(*kv(*(("get", key) for key in values))).split(), list(values.values()))
            self.assertEqual(server.stdout.readline(), "kv_server: DAT_CONNECTION_EVENT_BROKEN\n")

    def test_store_outlives_wrong_messages_and_says_when_it_is_full(self):
        with serving(KV_SERVER):
            for _ in range(9):  # One more than it has buffers.
                run(SEND_RECEIVE, "127.0.0.1", "no record", status=1)
            self.assertIn("the log is full", run(*kv(*(("put", "a", number) for number in range(1025))), status=1))
            self.assertEqual(run(*kv(("get", "a"))), "1023\n")
        with serving(KV_SERVER):
            self.assertIn("the index is full", run(*kv(*(("put", key, key) for key in range(257))), status=1))
            self.assertEqual(run(*kv(("put", 0, "again"), ("get", 0), ("get", 255))), "again\n255\n")

    def test_absent_server_is_named(self):
        self.assertIn("is the server running?", run(SEND_RECEIVE, "127.0.0.1", "word", status=1))


class Tcp(SharedMemory):
    adapter = "dapple-tcp-lo"


unittest.main()
