"""Requests that wait as long as a busy server asks."""

import sys
import time
from threading import Event, Lock

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

TIMEOUT_SECONDS = (10, 60)
"""To connect, and between bytes."""
BUSY = (429, 503)
BUSY_PAUSES = (5, 15, 60, 120, 300)
"""Seconds to wait after each refusal of one file, if the server does not say how long."""
LONGEST_WAIT = 3600


class DownloadError(Exception):
    """Why a source could not be fetched."""


class Host:
    """Shared by all connections, so that when one is told to wait, none asks for more."""

    def __init__(self, session: requests.Session) -> None:
        self._session, self._resume_at = session, 0.0
        self._lock, self._stopped = Lock(), Event()

    def get(self, url: str) -> requests.Response:
        """The streamed answer. Any other failure than being busy is raised as requests has it."""
        for pause in (*BUSY_PAUSES, None):
            self._wait_for_turn()
            response = self._session.get(url, timeout=TIMEOUT_SECONDS, stream=True)
            if response.ok:
                return response
            response.close()
            answer, asked = f"{response.status_code} {response.reason}", _asked_wait(response)
            if asked is None and response.status_code not in BUSY:
                raise requests.HTTPError(answer)
            if asked is not None and asked > LONGEST_WAIT:
                answer += f", and asks for a wait of {asked / 3600:.1f} hours"
                break
            if pause is not None:
                self._hold(pause if asked is None else max(asked, 1))
        raise DownloadError(f"Could not download {url}: the server answered {answer}.")

    def stop(self) -> None:
        """Ends every wait, so that an error or Ctrl-C is not held up by one."""
        self._stopped.set()

    def _hold(self, seconds: float) -> None:
        with self._lock:
            now = time.monotonic()
            if self._resume_at <= now:
                print(f"  The server is busy. Waiting {seconds:.0f} s.", file=sys.stderr)
            self._resume_at = max(self._resume_at, now + seconds)

    def _wait_for_turn(self) -> None:
        while (left := self._resume_at - time.monotonic()) > 0:
            if self._stopped.wait(left):
                raise DownloadError("The download was stopped.")


def _asked_wait(response: requests.Response) -> float | None:
    """`Retry-After`, which is a number of seconds or a date."""
    try:
        return Retry().parse_retry_after(response.headers.get("Retry-After", ""))
    except InvalidHeader:
        return None
