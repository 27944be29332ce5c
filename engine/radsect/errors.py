"""What can go wrong with input, a model bundle or a set-up."""

from enum import StrEnum


class Reason(StrEnum):
    """Why input was rejected. These codes appear in dead-letter headers and metrics."""

    NO_HEADER = "no-header"
    BAD_HEADER = "bad-header"
    BAD_CHARSET = "bad-charset"
    BAD_SEGMENT = "bad-segment"
    NO_ORDER = "no-order"
    INCOMPLETE = "incomplete"
    PDF_ONLY = "pdf-only"
    ATTACHMENT_ONLY = "attachment-only"
    UNKNOWN_DOCUMENT = "unknown-document"
    BAD_ENCODING = "bad-encoding"
    BAD_ROW = "bad-row"
    UNREADABLE_FILE = "unreadable-file"
    UNREADABLE_RECORD = "unreadable-record"
    EMPTY = "empty"
    TOO_LARGE = "too-large"
    INVALID_OUTPUT = "invalid-output"
    INTERNAL_ERROR = "internal-error"


class Rejection(Exception):
    """Input that cannot be read without guessing or losing text.

    The detail goes into logs and Kafka headers, so it never quotes the input.
    """

    def __init__(self, reason: Reason, detail: str, row_id: str = "") -> None:
        super().__init__(reason, detail)
        self.row_id = row_id
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class SetupError(Exception):
    """Something that the operator must put right. Commands print it without a traceback."""


class BundleError(SetupError):
    """A model bundle is missing, damaged or from a newer release."""
