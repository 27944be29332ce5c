"""Sizes past which input is refused. Each is far above real use; docs/feeds.md lists them."""

from radsect.errors import Reason, Rejection

MESSAGE_BYTES = 20 * 1024 * 1024  # A 10 MB PDF takes 13.4 MB as base64.
SEGMENTS = 200_000  # Some senders cut a PDF into 76-character segments.
FIELDS = 3_000_000
EXAMS = 100
VERSIONS = 1_000  # Under one accession, or of one patient where there is none.
VERSION_BYTES = 16 * 1024 * 1024  # Of all those together, as the worker stores them.
TEXT_CHARACTERS = 1_000_000
MARKUP_CHARACTERS = 4_000_000
MARKUP_ELEMENTS = 100_000
MARKUP_DEPTH = 200
STYLE_CHARACTERS = 300_000
STYLE_COMPARISONS = 2_000_000
SENTENCES = 10_000
SENTENCE_CHARACTERS = 20_000
FIELD_CHARACTERS = 10_000

# A file may unpack to this much, plus the ratio times its own size.
INFLATED_BYTES = 256 * 1024 * 1024
INFLATION_RATIO = 200
EMPTY_ROWS = 2_000_000  # Excel may save all 1,048,576 rows of a sheet.
ARCHIVE_DEPTH = 4
STREAMED_ZIP_BYTES = 256 * 1024 * 1024
WORKBOOK_BYTES = 512 * 1024 * 1024
WORKBOOK_STYLE_BYTES = 10 * 1024 * 1024


def too_large(what: str, limit: int) -> Rejection:
    return Rejection(Reason.TOO_LARGE, f"more than the limit of {limit:,} {what}")
