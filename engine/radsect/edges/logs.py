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
    sys.excepthook = _crashed
    threading.excepthook = lambda hook: _crashed(hook.exc_type, hook.exc_value, hook.exc_traceback)


def _crashed(
    kind: type[BaseException], _: BaseException | None, trace: TracebackType | None
) -> None:
    frames = [f"{PurePath(f.filename).name}:{f.lineno}" for f in traceback.extract_tb(trace)]
    log.critical("crashed", error=kind.__name__, frames=frames)


class _WordingOnly(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        arguments = record.args if isinstance(record.args, tuple) else ()
        errors = [*arguments, record.exc_info[1] if record.exc_info else None]
        log.warning(
            "library_warning",
            source=f"{record.name}:{record.lineno}",
            # A message without arguments may have been formatted already.
            wording=record.msg if arguments and isinstance(record.msg, str) else None,
            errors=[type(error).__name__ for error in errors if isinstance(error, BaseException)],
        )
