"""The groups of settings that several commands share. `options` turns them into flags."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal
from zoneinfo import ZoneInfo

import tzlocal
from pydantic import BaseModel, ConfigDict, Field

from radsect.errors import SetupError
from radsect.site import Site

if TYPE_CHECKING:
    from radsect.pipeline import Pipeline


class Settings(BaseModel):
    # A refused value may be a secret, so errors leave it out.
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)


class ModelSettings(Settings, Site):
    """The site's feed, and the model that sections it."""

    model: Path | None = Field(None, description="A model bundle, in place of the shipped one.")

    def pipeline(self) -> "Pipeline":
        # These take most of a second to import, which a refused setting should not wait for.
        from radsect.model import bundle
        from radsect.model.reader import Reader
        from radsect.pipeline import Pipeline

        return Pipeline(Reader(bundle.load(self.model)), self)


def _local_zone() -> ZoneInfo:
    try:
        return tzlocal.get_localzone()
    except (LookupError, ValueError, OSError):
        raise SetupError("this machine's time zone is not known; set --timezone") from None


class LocalZone(Settings):
    """For commands that people run at their own desk. Put it first among the bases."""

    timezone: ZoneInfo = Field(
        default_factory=_local_zone,
        description="Zone of times sent without one. The default is this machine's.",
    )


class Validating(Settings):
    validate_fhir: bool = Field(
        False, alias="validate", description="Check each report with fhir.resources. Slow."
    )


class ServiceSettings(Settings):
    """For commands that run unattended."""

    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="The least severe events to log."
    )
    metrics_port: int | None = Field(
        None, ge=0, le=65535, description="Serve /metrics, /livez and /readyz on this port."
    )
    metrics_host: str = Field("127.0.0.1", description="The address to serve them on.")
    stall_seconds: float = Field(
        120, gt=0, description="Count as dead after this long without progress."
    )
