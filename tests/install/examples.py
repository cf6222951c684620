"""The examples do what examples/README.md says."""

import contextlib
import os
import unittest
from pathlib import Path

from programs import finish, run, serving, started

SEND_RECEIVE, WRITE_READ, EPOLL_SERVER = (
    Path(os.environ["EXAMPLES"], name) for name in ("send_receive", "write_read", "epoll_server")
)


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

    def test_absent_server_is_named(self):
        self.assertIn("is the server running?", run(SEND_RECEIVE, "127.0.0.1", "word", status=1))


class Tcp(SharedMemory):
    adapter = "dapple-tcp-lo"


unittest.main()
