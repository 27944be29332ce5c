"""The two ways in which a report fails to be stored. Neither quotes the report or the server."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from enum import StrEnum

import httpx

# A wrong clock or a careless proxy must not stop the sink for days.
_LONGEST_WAIT_SECONDS = 3600
# Not 503: a proxy gives that for the one request on which the server behind it hangs up.
_GENERAL_STATUSES = (401, 407, 429)
_UNSUPPORTED_STATUSES = (403, 404, 405, 501)
_NO_CONNECTION = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError)

#: The step that fetches a token. The others are named by their HTTP method.
LOGIN = "login"


class Cause(StrEnum):
    """Why a record became a dead letter. These codes appear in headers and metrics."""

    REFUSED = "refused"
    NOT_A_REPORT = "not-a-report"
    FOREIGN_RESOURCE = "foreign-resource"


class Refusal(Exception):
    """The record is said to be at fault. Where the server says so, `blame` checks that."""

    def __init__(self, cause: Cause, detail: str) -> None:
        super().__init__(cause, detail)
        self.cause = cause
        self.detail = detail


class Outage(Exception):
    """The fault seems the server's, the network's or the set-up's, so the record waits."""

    def __init__(
        self, detail: str, retry_seconds: float = 0, is_general: bool = True, status: int = 0
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.retry_seconds = retry_seconds
        #: False where one report could bring it about, as it can a 500 or a time-out.
        self.is_general = is_general
        #: Whether the server does not do what was asked, or not for this client.
        self.is_unsupported = status in _UNSUPPORTED_STATUSES and not is_general

    @classmethod
    def answered(cls, step: str, response: httpx.Response) -> "Outage":
        wait = min(_seconds(response.headers.get("Retry-After", "")), _LONGEST_WAIT_SECONDS)
        is_general = step == LOGIN or wait > 0 or response.status_code in _GENERAL_STATUSES
        return cls(f"{step}: HTTP {response.status_code}", wait, is_general, response.status_code)

    @classmethod
    def unanswered(cls, step: str, error: httpx.HTTPError) -> "Outage":
        untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
        cause = (
            "its certificate is not trusted; see --fhir-ca" if untrusted else type(error).__name__
        )
        is_general = step == LOGIN or isinstance(error, _NO_CONNECTION)
        return cls(f"{step}: {cause}", is_general=is_general)


def _seconds(retry_after: str) -> float:
    """RFC 9110 allows a number of seconds or a date."""
    try:
        if retry_after.isdecimal():
            return float(retry_after)
        moment = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return 0
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
