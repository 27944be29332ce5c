"""JSON logs that cannot hold patient data.

Our own events carry counts, positions and reason codes. Libraries put payloads into their
messages' arguments and exceptions, so only a message's fixed wording is passed on.
"""

import logging
import sys
import threading
import traceback
from pathlib import PurePath
from types import TracebackType

import structlog

log = structlog.get_logger()

_REPEAT_SECONDS = 10


def configure(level: str) -> None:
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    # Below warnings, kafka-python logs whole records, and httpx logs URLs.
    logging.basicConfig(level=logging.WARNING, handlers=[_WordingOnly()], force=True)
    logging.captureWarnings(True)
    sys.excepthook = _crashed
    sys.unraisablehook = lambda hook: log.warning("cleanup_failed", error=hook.exc_type.__name__)
    threading.excepthook = lambda hook: _crashed(hook.exc_type, hook.exc_value, hook.exc_traceback)


def _crashed(
    kind: type[BaseException], _: BaseException | None, trace: TracebackType | None
) -> None:
    frames = [f"{PurePath(f.filename).name}:{f.lineno}" for f in traceback.extract_tb(trace)]
    log.critical("crashed", error=kind.__name__, frames=frames)


class _WordingOnly(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._said_at: dict[str, float] = {}

    def emit(self, record: logging.LogRecord) -> None:
        # While a broker is away, kafka-python repeats itself a hundred times a second.
        source = f"{record.name}:{record.lineno}"
        if abs(record.created - self._said_at.get(source, 0)) < _REPEAT_SECONDS:
            return
        self._said_at[source] = record.created
        arguments = record.args if isinstance(record.args, tuple) else ()
        errors = [*arguments, record.exc_info[1] if record.exc_info else None]
        log.warning(
            "library_warning",
            source=source,
            # A message without arguments may have been formatted already.
            wording=record.msg if arguments and isinstance(record.msg, str) else None,
            errors=[type(error).__name__ for error in errors if isinstance(error, BaseException)],
        )
