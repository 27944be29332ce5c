"""What a message will cost, which its size does not tell: 100 exams may share one text."""

from collections.abc import Iterable

from radsect.report import DecodedMessage, Input, Result, size_of

# Measured on DiagnosticReports, which hold the text three times and describe each sentence.
_BYTES_PER_RESULT = 2048
_BYTES_PER_CHARACTER = 4
_BYTES_PER_SENTENCE = 400


def of_input(one: Input) -> int:
    """The most text that it may give to section. Pass this to `batching.batches`."""
    message = one.utf8 if isinstance(one, DecodedMessage) else one
    exams = message.upper().count(b"OBR") if isinstance(message, bytes) else 1
    return size_of(one) * max(1, exams)


def of_results(results: Iterable[Result]) -> int:
    """About how many bytes they take as FHIR."""
    return sum(
        _BYTES_PER_RESULT
        + _BYTES_PER_CHARACTER * len(result.report.text if result.report else "")
        + _BYTES_PER_SENTENCE * len(result.sentences)
        for result in results
    )
