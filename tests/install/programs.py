"""Running programs, with their output in the message when they fail."""

import contextlib
import shlex
import subprocess

PATIENCE = 300  # Seconds.


def run(*command, status=0, **options):
    result = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=PATIENCE, **options
    )
    assert result.returncode == status, f"{shlex.join(map(str, command))}: {result.returncode}\n{result.stdout}"
    return result.stdout


@contextlib.contextmanager
def started(*command, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def serving(example, **options):
    with started(example, **options) as server:
        line = server.stdout.readline()
        assert line.startswith("listening on "), line
        yield server


def finish(process):
    """Returns the rest of its output."""
    output = process.communicate(timeout=PATIENCE)[0]
    assert process.returncode == 0, f"{process.args}: {process.returncode}\n{output}"
    return output
