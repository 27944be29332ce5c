"""Where hospitals truly differ. Each field is also a flag, a variable and a TOML key."""

import codecs
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

import orjson
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
    field_validator,
)

from radsect.exam import Exam
from radsect.report import Part, Status


def _items(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    # In TOML, a code such as 71250 is easily written without its quotes.
    return [str(item) for item in value] if isinstance(value, list) else value


def _pairs(value: object) -> object:
    items = _items(value)
    if isinstance(items, list):
        pairs = (item.rpartition("=") for item in items)
        items = {key: entry for key, _, entry in pairs}
    if isinstance(items, dict):
        return {
            str(key).strip(): entry.strip().lower() if isinstance(entry, str) else entry
            for key, entry in items.items()
        }
    return value


#: A list, or "a,b" as flags and variables spell it.
CommaSeparated = BeforeValidator(_items)
#: A table, or "a=x,b=y".
KeyValuePairs = BeforeValidator(_pairs)


def _exam(name: object) -> Exam:
    return name if isinstance(name, Exam) else Exam.named(str(name))


#: An exam by its name, such as "head-ct".
NamedExam = Annotated[Exam, PlainValidator(_exam)]
AccessionField = Literal["OBR-2", "OBR-3", "OBR-18", "OBR-19", "OBR-20", "OBR-21", "ORC-2", "ORC-3"]
_URI = r"^([a-z][a-z0-9+.-]*:\S+)?$"


class Feed(BaseModel):
    """How one facility's messages are read."""

    model_config = ConfigDict(frozen=True)

    timezone: ZoneInfo = Field(description="Zone of times sent without one, such as Europe/Oslo.")
    charset: str = Field("utf-8", description="Character set of input that declares none.")
    accession_fields: Annotated[tuple[AccessionField, ...], CommaSeparated] = Field(
        ("OBR-3", "ORC-3", "OBR-18"), description="Where to look for the accession, in order."
    )
    statuses: Annotated[dict[str, Status], KeyValuePairs] = Field(
        {}, description="The site's own OBR-25 values, such as A=appended."
    )
    chest_ct_codes: Annotated[frozenset[str], CommaSeparated] = Field(
        frozenset(), description="The site's own OBR-4 codes for CTs that cover the chest."
    )
    exam_codes: Annotated[dict[str, NamedExam], KeyValuePairs] = Field(
        {}, description="The site's own OBR-4 codes and their exams, such as IMG7=head-ct."
    )
    processing_ids: Annotated[frozenset[str], CommaSeparated] = Field(
        frozenset(), description="MSH-11 values to admit besides P, such as T for a test feed."
    )
    patient_authority: str = Field(
        "", description="The PID-3.4 of the facility's own patient ids, if it is not MSH-4."
    )
    patient_system: str = Field("", pattern=_URI, description="URI of the patient id's system.")
    accession_system: str = Field("", pattern=_URI, description="URI of the accession's system.")
    placer_system: str = Field("", pattern=_URI, description="URI of placer numbers' system.")
    filler_system: str = Field("", pattern=_URI, description="URI of filler numbers' system.")
    visit_system: str = Field("", pattern=_URI, description="URI of visit numbers' system.")

    @field_validator("charset")
    @classmethod
    def _known_charset(cls, name: str) -> str:
        try:
            "".encode(name)
        except (LookupError, ValueError):
            raise ValueError("not a known character set; try cp1252 or utf-8") from None
        return codecs.lookup(name).name

    @field_validator("statuses")
    @classmethod
    def _in_capitals(cls, statuses: dict[str, Status]) -> dict[str, Status]:
        return {sent.upper(): status for sent, status in statuses.items()}


_SYSTEMS = [name for name in Feed.model_fields if name.endswith("_system")]


class _Table(Feed):
    """What one facility's table says."""

    model_config = ConfigDict(extra="forbid")


class Facility(NamedTuple):
    #: As its table is named, or "" for any sender that has none. It is safe as a metric's label.
    name: str
    feed: Feed


class Site(Feed):
    """How an installation reads: the settings of every facility, and those that some override."""

    exam: NamedExam | None = Field(
        None, description="The exam of text that has no usable code, such as abdomen-pelvis-ct."
    )
    headings: Annotated[dict[str, Part], KeyValuePairs] = Field(
        {}, description="Extra headings and their parts, such as Verdict=impression."
    )
    facilities: dict[str, _Table] = Field(
        {}, description="Each facility's own settings, by MSH-4: TOML tables, or JSON."
    )

    @field_validator("facilities", mode="before")
    @classmethod
    def _as_tables(cls, tables: Any, info: ValidationInfo) -> Any:
        if isinstance(tables, str):
            with suppress(ValueError):
                tables = orjson.loads(tables)
        if not isinstance(tables, dict) or not all(isinstance(x, dict) for x in tables.values()):
            raise ValueError("each facility is a table, such as [facilities.GENERAL]")
        if len({name.strip().upper() for name in tables} - {""}) < len(tables):
            raise ValueError("each facility needs a name of its own, whatever its letter case")
        # Another hospital's patient with the same number would be filed in this one's chart.
        if tables and (shared := [name for name in _SYSTEMS if info.data.get(name)]):
            raise ValueError(f"move {shared[0]} into the table of each facility that uses it")
        inherited = {name: info.data[name] for name in Feed.model_fields if name in info.data}
        return {
            name: inherited | {key.replace("-", "_"): value for key, value in table.items()}
            for name, table in tables.items()
        }

    def facility(self, names: list[str]) -> Facility:
        """By MSH-4's name or universal id, as read before the character set is known."""
        for name in reversed(names):
            if found := self._by_header.get(name.upper()):
                return found
        return Facility("", self)

    @cached_property
    def _by_header(self) -> dict[str, Facility]:
        return {
            name.encode(charset, "replace").decode("latin-1").strip().upper(): Facility(name, feed)
            for name, feed in self.facilities.items()
            for charset in ("utf-8", "cp1252", feed.charset)
        }
