"""What `radsect train`, `evaluate` and `export` can be told."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, field_validator

from radsect.files.inputs import InputSettings
from radsect.kafka.settings import KafkaSettings
from radsect.process.settings import LocalZone, ModelSettings, Settings
from radsect.report import MODEL_VERSION
from radsect.sections import SECTIONS
from radsect.site import KeyValuePairs


class TrainSettings(LocalZone, InputSettings, KafkaSettings, ModelSettings):
    out: Path = Field(Path("candidate"), description="The new folder for the trained model.")
    corrections: bool = Field(False, description="Learn from the corrections topic too.")
    heading_sections: Annotated[dict[str, str], KeyValuePairs] = Field(
        {}, description="Sections of the site's own headings: Gadgets=lines-tubes,Serosa=a+b."
    )
    epochs: int = Field(12, ge=1, description="Passes over the site's reports.")
    seed: int = Field(0, ge=0, description="The same seed and input give the same model.")

    @field_validator("heading_sections")
    @classmethod
    def _known_sections(cls, mapping: dict[str, str]) -> dict[str, str]:
        if not {slug for value in mapping.values() for slug in value.split("+")} <= set(SECTIONS):
            raise ValueError(f"sections are {', '.join(SECTIONS)}")
        return mapping


class EvaluateSettings(Settings):
    model: Path | None = Field(None, description="A model bundle, in place of the shipped one.")
    html: Path | None = Field(None, description="Also write a page with tables and plots.")
    as_json: bool = Field(False, alias="json", description="Print only the scores, as JSON.")
    bare_text: bool = Field(False, description="Do not tell the model each report's exam.")
    check_corpus: bool = Field(
        False, description="Instead, list sentences that the corpus nearly repeats. Exits 1 if any."
    )


class ExportSettings(Settings):
    out: Path = Field(description="The new folder for the bundle.")
    version: str = Field(pattern=MODEL_VERSION, description="Its version, which reports carry.")
    model: Path | None = Field(None, description="The model in use, if not the shipped one.")
    force: bool = Field(False, description="Export even a model that scores worse.")
