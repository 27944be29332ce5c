"""What kind of exam a report is about, and which kinds are sectioned."""

from enum import StrEnum
from typing import NamedTuple

from radsect.sections import BODY, Region


class Modality(StrEnum):
    UNKNOWN = "unknown"
    CT = "ct"
    RADIOGRAPH = "radiograph"
    MR = "mr"
    ULTRASOUND = "ultrasound"
    NUCLEAR = "nuclear"
    OTHER = "other"


class Exam(NamedTuple):
    modality: Modality = Modality.UNKNOWN
    #: NONE where they are not known.
    regions: Region = Region.NONE

    @property
    def is_sectioned(self) -> bool:
        if self.modality is Modality.RADIOGRAPH:
            return self.regions & BODY == Region.CHEST
        return self.modality is Modality.CT and bool(self.regions & BODY)

    @property
    def is_chest_ct(self) -> bool:
        return self.modality is Modality.CT and bool(self.regions & Region.CHEST)

    @property
    def is_in_doubt(self) -> bool:
        """Whether only the text can tell if the exam has sections, and which."""
        may_have_sections = self.modality in (Modality.CT, Modality.RADIOGRAPH)
        return self.modality is Modality.UNKNOWN or (may_have_sections and not self.regions)

    @property
    def name(self) -> str:
        """Such as "chest-abdomen-pelvis-ct". `named` reads it back."""
        words = [word for region, word in _REGION_NAMES.items() if region & self.regions]
        return "-".join([*words, self.modality])

    @classmethod
    def named(cls, name: str) -> "Exam":
        """Raises ValueError unless the name is regions and then a modality, or "ctpa"."""
        *places, modality = name.strip().lower().replace("ctpa", "chest-ct").split("-")
        regions = Region.NONE
        try:
            for place in places:
                regions |= _REGIONS[place]
            return cls(Modality(modality), regions)
        except (KeyError, ValueError):
            raise ValueError(
                "name an exam as ctpa, chest-radiograph, other, or any of head, neck, chest, "
                "abdomen and pelvis before -ct, such as chest-abdomen-pelvis-ct"
            ) from None


CHEST_CT = Exam(Modality.CT, Region.CHEST)

_REGION_NAMES = {
    Region.HEAD: "head",
    Region.CHEST: "chest",
    Region.ABDOMEN: "abdomen-pelvis",
    Region.ELSEWHERE: "musculoskeletal",
}
_REGIONS = {word: region for region, name in _REGION_NAMES.items() for word in name.split("-")}
_REGIONS["neck"] = Region.HEAD
