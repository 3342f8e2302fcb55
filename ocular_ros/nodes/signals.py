"""What asks a node to stop: a signal, or the end of the process that launched it."""

import os
import signal
from collections.abc import Callable

_LAUNCHER = "OCULAR_LAUNCHER_PID"
_FIRST_PARENT = os.getppid()


def on_stop_signals(handler: Callable[[int], object]) -> None:
    """Call `handler` on Ctrl-C, Ctrl-backslash, `kill` and, except under nohup, a lost terminal."""
    numbers = [signal.SIGINT, signal.SIGQUIT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    for number in numbers:
        signal.signal(number, lambda received, _: handler(received))


def launcher_environment(launcher: int | None = None) -> dict[str, str]:
    """The variable that makes a node stop when that process, or this one, ends even by SIGKILL."""
    return {_LAUNCHER: str(launcher or os.getpid())}


def launcher_has_gone() -> bool:
    """Whether this process was started with `launcher_environment` by one that has ended."""
    if not (launcher := int(os.environ.get(_LAUNCHER, 0))):
        return False
    if launcher == _FIRST_PARENT:
        return os.getppid() != launcher
    try:  # It ended before this process began, or a launch prefix stands between them.
        os.kill(launcher, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
