"""Following the calibrator's model: loading each one aside, and noticing when the two differ."""

import atexit
import math
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

from ocular_ros.messages import cdr
from ocular_ros.messages.gaussians import gaussian_fields
from ocular_ros.messages.model import model_from
from ocular_ros.model.model import Model

Prepared = TypeVar("Prepared")

LONGEST_MISMATCH = 2.0
"""Seconds for which rows may come from another model, while a new one travels and is loaded."""


class ModelLoader(Generic[Prepared]):
    """Runs `prepare` on the newest model offered, in a thread, since it may have to compile."""

    def __init__(self, prepare: Callable[[Model], Prepared]) -> None:
        self._prepare = prepare
        self._newest = self._started = b""
        self._job: Future[Prepared] | None = None
        atexit.register(self._abandon)

    @property
    def is_pending(self) -> bool:
        """Whether `poll` has yet to deliver the newest model."""
        return self._job is not None or self._newest != self._started

    @property
    def _is_busy(self) -> bool:
        return self._job is not None and not self._job.done()

    def offer(self, raw: bytes) -> None:
        """Take a serialised `~/model` message. A repeat of the last is ignored."""
        if raw != self._newest:  # Keeping the one object makes each later comparison instant.
            self._newest = raw

    def retry(self) -> None:
        """Prepare the newest model again."""
        self._started = b""

    def poll(self) -> Prepared | None:
        """What has been prepared since the last call, if anything. Raises what `prepare` raised."""
        if self._is_busy:
            return None
        finished, self._job = self._job, None
        if self._newest != self._started:
            self._started, self._job = self._newest, Future()
            threading.Thread(target=self._run, args=(self._started, self._job), daemon=True).start()
        return finished.result() if finished else None

    def _run(self, raw: bytes, job: "Future[Prepared]") -> None:
        try:
            job.set_result(self._prepare(model_from(cdr.decode(raw, cdr.BYTES))))
        except Exception as error:
            job.set_exception(error)

    def _abandon(self) -> None:
        """A compiler cannot be interrupted, and would crash while the interpreter shuts down."""
        if self._is_busy:
            os._exit(0)


class Agreement:
    """Whether the calibrator's rows come from the model in use. `now` is a steady clock (s)."""

    def __init__(self) -> None:
        self.is_exact = False
        """Whether the newest row does."""
        self._differs_since = -math.inf

    def accepts(self, table: Any, model: Model, now: float) -> bool:
        """Whether this row may be acted on: it is the model's, or one was only a moment ago."""
        if len(table) != 1 or table.dtype.names != gaussian_fields(model):
            self.is_exact, self._differs_since = False, -math.inf
            return False
        if self.is_exact:
            self._differs_since = now
        self.is_exact = bool(table["model_id"][0] == model.fingerprint)
        return self.is_exact or now - self._differs_since <= LONGEST_MISMATCH
