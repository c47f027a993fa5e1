"""A server's log, on standard error, as text or as one JSON object a line."""

import json
import logging
from datetime import UTC, datetime

from nnhal.common.support.console import printable

FORMATS = ("text", "json")
LEVELS = ("debug", "info", "warning", "error")
_log = logging.getLogger("nnhal.server")


def configure_logging(form: str, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if form == "json" else _Text())
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    logging.captureWarnings(True)


class CallLog:
    """An observer that logs the end of every call."""

    def replied(self, method: str, reply: object) -> None:
        return

    def ended(self, method: str, code: str, seconds: float, peer: str) -> None:
        facts = {"method": method, "code": code, "seconds": round(seconds, 6), "peer": peer}
        _log.debug("%s from %s: %s in %.4f s", method, peer, code, seconds, extra={"facts": facts})


def _time_of(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        lines = [f"{_time_of(record)} {record.levelname} {record.getMessage()}"]
        if record.exc_info:  # Indented, so that an error's own text cannot pass for a record.
            lines += [f"  {line}" for line in self.formatException(record.exc_info).split("\n")]
        return "\n".join(map(printable, lines))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": _time_of(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "facts", {}),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)
