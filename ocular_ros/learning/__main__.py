"""The worker's process: a pickled `Job` in, a pickled answer or error out, until its input ends."""

import contextlib
import os
import pickle
import signal
import sys

NICENESS = 10


def main() -> None:
    """Serve the process that started this one."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the node, which then ends this.
    os.nice(NICENESS)
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # A library's print must not enter them.

    from ocular_ros.errors import OcularError
    from ocular_ros.learning.refit import refit, rehearse

    with contextlib.suppress(OcularError):  # The first job will meet it too, and report it.
        rehearse()
    with contextlib.suppress(EOFError, pickle.UnpicklingError, BrokenPipeError), answers:
        while True:
            job, answer = pickle.load(sys.stdin.buffer), object()
            try:
                answer = refit(job)
            except OcularError as error:
                answer = error
            except Exception as error:  # Its own class might import PyTorch into the node.
                answer = OcularError(f"calibrating failed with {type(error).__name__}: {error}")
            pickle.dump(answer, answers)
            answers.flush()


if __name__ == "__main__":
    main()
