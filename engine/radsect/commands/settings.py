"""What the commands that end by themselves can be told."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from radsect.files.inputs import InputSettings
from radsect.formats import FormatName
from radsect.kafka.settings import KafkaSettings, OutboundSettings
from radsect.process.settings import LocalZone, ModelSettings, Validating
from radsect.services.sink.settings import FhirSettings
from radsect.site import Site


class ConvertSettings(LocalZone, Validating, InputSettings, ModelSettings):
    to: FormatName = Field("fhir", description="The form to write.")
    current: bool = Field(
        False, description="Write each report once, as all its messages leave it."
    )
    jobs: int = Field(1, ge=1, le=256, description="How many processes share the work.")
    rejects: Path | None = Field(None, description="Append rejected HL7 messages to this file.")


class CheckSettings(LocalZone, InputSettings, ModelSettings):
    pass


class CompareSettings(LocalZone, InputSettings, Site):
    form: Literal["text", "json"] = Field("text", alias="format", description="The form to write.")


class ListSettings(LocalZone, KafkaSettings):
    pass


class ReplaySettings(ListSettings, ModelSettings):
    pass


class TraceSettings(LocalZone, KafkaSettings, Site):
    group: str = Field("radsect", min_length=1, description="The workers' consumer group.")


class BackfillSettings(OutboundSettings, ModelSettings):
    group: str = Field("radsect", min_length=1, description="The workers' consumer group.")


class EraseSettings(LocalZone, KafkaSettings, FhirSettings, Site):
    wait_seconds: float = Field(60, ge=0, description="How long to wait for the workers.")
