"""The signals that ask a node to stop."""

import signal
from collections.abc import Callable


def on_stop_signals(handler: Callable[[int], object]) -> None:
    """Call `handler` on Ctrl-C, Ctrl-backslash, `kill` and, except under nohup, a lost terminal."""
    numbers = [signal.SIGINT, signal.SIGQUIT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    for number in numbers:
        signal.signal(number, lambda received, _: handler(received))
