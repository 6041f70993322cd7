"""The server's threads that detect and deliver notifications, whether or not a page is open."""

import logging
import threading
import time
from collections.abc import Callable

from django.db import connection

from sessions.core.config import ConfigurationError
from sessions.services.notifications import detection, webhook
from sessions.store.db.errors import is_transient_database_error

POLL_SECONDS = 1
IDLE_FACTOR = 20  # detection pauses this many times as long as it computed
RETRY_SECONDS = 5

logger = logging.getLogger(__name__)


class Notifier:
    """Delivery has its own thread, so that a slow webhook does not delay browser notifications."""

    def __init__(self) -> None:
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=self._repeat_task, args=(task,), name="notifier", daemon=True)
            for task in (_detect_notifications, _deliver_notification)
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """Wait for a delivery in progress, which would otherwise be sent again after a restart."""
        self._stopping.set()
        if (delivery_thread := self._threads[-1]).is_alive():
            delivery_thread.join(webhook.TIMEOUT_SECONDS)

    def _repeat_task(self, task: Callable[[], float]) -> None:
        """`task` returns the seconds until its next run."""
        delay_seconds: float = POLL_SECONDS
        last_failure = ""
        while not self._stopping.wait(delay_seconds):
            try:
                delay_seconds = task()
            except Exception as error:  # the thread must outlive any one failure
                # Pages and the watcher report these.
                is_reported = isinstance(error, ConfigurationError) or is_transient_database_error(error)
                if not is_reported and repr(error) != last_failure:
                    logger.exception("Cannot process notifications")
                delay_seconds, last_failure = RETRY_SECONDS, repr(error)
                connection.close()
        connection.close()


def _detect_notifications() -> float:
    started_at = time.thread_time()
    detection.detect_notifications()
    return max(POLL_SECONDS, (time.thread_time() - started_at) * IDLE_FACTOR)


def _deliver_notification() -> float:
    return 0 if webhook.deliver_next() else POLL_SECONDS
