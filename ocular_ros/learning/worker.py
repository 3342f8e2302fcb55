"""Runs fits in a process of low priority, so that the node neither waits nor imports PyTorch."""

import contextlib
import os
import pickle
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor

from ocular_ros.errors import OcularError
from ocular_ros.learning.job import Job
from ocular_ros.model.model import Model


class Worker:
    """The process keeps nothing between jobs, so one that has died is simply started again."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._process: subprocess.Popen[bytes] | None = None

    def submit(self, job: Job) -> Future[Model | None]:
        """Start `job`. Its future raises an OcularError if the fit or the process fails."""
        if not self._process or self._process.poll() is not None:
            self.close()
            self._process = subprocess.Popen(
                [sys.executable, "-m", "ocular_ros.learning"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
            )
        return self._thread.submit(_ask, self._process, job)

    def close(self) -> None:
        """End the process, in the middle of a fit if need be."""
        if self._process:
            self._process.kill()
            self._thread.submit(_release, self._process)
        self._process = None


def _ask(process: "subprocess.Popen[bytes]", job: Job) -> Model | None:
    assert process.stdin
    assert process.stdout
    try:
        pickle.dump(job, process.stdin, pickle.HIGHEST_PROTOCOL)
        process.stdin.flush()
        answer: Model | OcularError | None = pickle.load(process.stdout)
    except (EOFError, pickle.UnpicklingError, BrokenPipeError) as error:
        process.kill()
        raise OcularError(f"the worker ended with {process.wait()}, and starts again") from error
    if isinstance(answer, OcularError):
        raise answer
    return answer


def _release(process: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(BrokenPipeError), process:  # That closes its pipes, and reaps it.
        pass
