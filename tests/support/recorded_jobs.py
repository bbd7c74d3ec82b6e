"""Fixtures that start a program under `ebbtide record` and drive it through its input."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from support import BUILD, EBBTIDE, ROOT

SCRIPT = [sys.executable, "-S", ROOT / "tests" / "scripts" / "recorder_control.py"]
PROGRAM = BUILD / "tests" / "programs" / "recorder_control"


class Job:
    def __init__(self, *words, env=None):
        self.process = subprocess.Popen(
            [str(word) for word in (EBBTIDE, "record", "-qf", *words)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **(env or {})},
        )
        self.pid = None

    def read(self):
        return self.process.stdout.readline()

    def tell(self, line):
        print(line, file=self.process.stdin, flush=True)
        return self.read()

    def __call__(self, expression):
        return json.loads(self.tell(expression))

    def finish(self, status=0):
        output = self.process.communicate(timeout=120)[0]
        assert self.process.returncode == status
        return output


@pytest.fixture
def launch():
    """Starts a Job, and ends it if the test does not."""
    jobs = []

    def launch(*words, env=None):
        jobs.append(Job(*words, env=env))
        return jobs[-1]

    yield launch
    for job in jobs:
        if job.process.poll() is None:
            with suppress(ProcessLookupError):
                if job.pid:
                    os.kill(job.pid, signal.SIGKILL)
            job.process.terminate()
            job.process.communicate()


@pytest.fixture
def start(launch):
    """Starts scripts/recorder_control.py."""

    def start(output="run.db", options=(), ways=(), **env):
        job = launch("-o", output, *options, "--", *SCRIPT, *ways, env=env)
        job.pid = int(job.read())
        return job

    return start
