"""The anatomical sections, as data. The engine, training, schemas, pages and formats read this."""

import re
from enum import IntFlag
from functools import cache, lru_cache
from typing import NamedTuple


class Region(IntFlag):
    """The parts of the body that an exam covers."""

    NONE = 0
    CHEST = 1
    ABDOMEN = 2  # With the pelvis.
    HEAD = 4  # With the neck.
    ELSEWHERE = 8  # The spine or a limb, which have no sections.


BODY = Region.CHEST | Region.ABDOMEN | Region.HEAD


class Section(NamedTuple):
    slug: str
    title: str
    #: For a label that has little room.
    short: str
    #: NONE for a section that every exam has.
    region: Region
    #: A SNOMED CT body structure, as DICOM PS3.16 lists it, or "" where none fits.
    body_site: str
    #: The words of the headings that name it, with "_" for a space.
    heading_words: str
    #: Whether it stands in for its whole region, on an exam that does not cover that.
    is_collapsed: bool = False


PULMONARY_ARTERIES = "pulmonary-arteries"
OTHER = "other"

_CHEST, _ABDOMEN, _HEAD, _SHARED = Region.CHEST, Region.ABDOMEN, Region.HEAD, Region.NONE
_ANY_VESSEL = "vessels vasculature vascular arteries circulation"
_ANY_NODE = "lymph node nodes nodal lymphatic lymphatics"

# fmt: off
#: In the order of every rendering.
ALL = (
    Section(PULMONARY_ARTERIES, "Pulmonary arteries", "PA", _CHEST, "81040000",
            "pulmonary_artery pulmonary_arteries pulmonary_arterial pulmonary_vasculature "
            f"pulmonary_vessels pulmonary_circulation {_ANY_VESSEL}"),
    Section("lungs-airways", "Lungs and airways", "Lung", _CHEST, "39607008",
            "lung lungs pulmonary parenchyma parenchymal airway airways trachea tracheobronchial "
            "bronchi bronchial diaphragm diaphragms pulmonary_parenchyma lung_parenchyma"),
    Section("pleura", "Pleura", "Pleura", _CHEST, "3120008", "pleura pleurae pleural"),
    Section("mediastinum-nodes", "Mediastinum and lymph nodes", "Med", _CHEST, "72410000",
            "mediastinum mediastinal hila hilum hilar esophagus oesophagus thymus thyroid neck "
            "axilla axillae axillary supraclavicular inlet cardiomediastinal cardiomediastinum "
            f"{_ANY_NODE}"),
    Section("cardiovascular", "Cardiovascular", "Cardio", _CHEST, "113257007",
            "heart cardiac cardiovascular cardiomediastinal cardiomediastinum pericardium "
            "pericardial aorta aortic coronary coronaries coronary_arteries great_vessels veins "
            f"venous pulmonary_veins valves chambers {_ANY_VESSEL}"),
    Section("lower-chest", "Lower chest", "Chest", _CHEST, "51185008",
            "lower_chest lower_thorax lung_bases upper_chest", is_collapsed=True),
    Section("liver", "Liver", "Liver", _ABDOMEN, "10200004", "liver hepatobiliary"),
    Section("biliary", "Gallbladder and bile ducts", "Bile", _ABDOMEN, "34707002",
            "gallbladder biliary hepatobiliary bile ducts"),
    Section("pancreas", "Pancreas", "Panc", _ABDOMEN, "15776009", "pancreas"),
    Section("spleen", "Spleen", "Spleen", _ABDOMEN, "78961009", "spleen"),
    Section("adrenals", "Adrenals", "Adrenal", _ABDOMEN, "23451007", "adrenal adrenals"),
    Section("kidneys-ureters", "Kidneys and ureters", "Kidney", _ABDOMEN, "64033007",
            "kidney kidneys ureter ureters renal urinary genitourinary gu"),
    Section("bowel", "Stomach and bowel", "Bowel", _ABDOMEN, "",
            "stomach bowel colon appendix rectum gastrointestinal gi"),
    Section("peritoneum", "Peritoneum and retroperitoneum", "Perit", _ABDOMEN, "15425007",
            "peritoneum peritoneal retroperitoneum mesentery omentum"),
    Section("abdominal-nodes", "Abdominal and pelvic lymph nodes", "Nodes", _ABDOMEN, "8568009",
            f"retroperitoneum {_ANY_NODE}"),
    Section("abdominal-vessels", "Abdominal vessels", "Vessels", _ABDOMEN, "",
            f"aorta abdominal_aorta ivc veins {_ANY_VESSEL}"),
    Section("pelvic-organs", "Bladder and reproductive organs", "Pelvis", _ABDOMEN, "12921003",
            "pelvis pelvic bladder urinary_bladder reproductive uterus adnexa ovaries prostate "
            "genitourinary gu"),
    Section("brain", "Brain", "Brain", _HEAD, "12738006",
            "brain brain_parenchyma parenchyma cerebrum cerebellum brainstem posterior_fossa "
            "sella pituitary"),
    Section("ventricles-extra-axial", "Ventricles and extra-axial spaces", "CSF", _HEAD, "35764002",
            "ventricles ventricular extra_axial extraaxial csf cisterns sulci meninges"),
    Section("head-neck-vessels", "Head and neck vessels", "Vessels", _HEAD, "",
            f"carotids venous_sinuses {_ANY_VESSEL}"),
    Section("orbits", "Orbits", "Orbit", _HEAD, "363654007", "orbit orbits globes"),
    Section("sinuses-mastoids", "Sinuses and mastoids", "Sinus", _HEAD, "2095001",
            "sinuses paranasal mastoid mastoids nasal"),
    Section("neck", "Neck", "Neck", _HEAD, "45048000",
            f"neck thyroid pharynx larynx salivary aerodigestive {_ANY_NODE}"),
    Section("head-neck", "Head and neck", "Head", _HEAD, "774007", "head", is_collapsed=True),
    Section("soft-tissues-bones", "Soft tissues and bones", "Soft", _SHARED, "",
            "bone bones bony osseous skeleton skeletal musculoskeletal msk spine ribs tissue "
            "tissues wall abdominal_wall breast breasts muscles subcutaneous parietal skull "
            "calvarium scalp"),
    Section("upper-abdomen", "Upper abdomen", "Abd", _ABDOMEN, "80581009",
            "abdomen abdominal subdiaphragmatic infradiaphragmatic below_diaphragm "
            "below_the_diaphragm", is_collapsed=True),
    Section("lines-tubes", "Lines/tubes", "Lines", _SHARED, "",
            "lines tubes devices catheters drains hardware apparatus"),
    Section(OTHER, "Other", "Other", _SHARED, "", ""),
)
# fmt: on

BY_SLUG = {section.slug: section for section in ALL}
#: Slug to title.
SECTIONS = {section.slug: section.title for section in ALL}
#: The sections that the model tells apart. The collapsed ones are sums of these.
FINE = tuple(section.slug for section in ALL if not section.is_collapsed)
#: Each region's one section, on an exam that does not cover it.
COLLAPSED = {section.region: section.slug for section in ALL if section.is_collapsed}

_NAMES = {word.replace("_", " ") for section in ALL for word in section.heading_words.split()}
HEADING_WORDS = frozenset(word for name in _NAMES for word in name.split())
# The longest first, so that "pulmonary arteries" is not read as "pulmonary" and "arteries".
_NAME = re.compile(rf"\b(?:{'|'.join(sorted(_NAMES, key=lambda name: (-len(name), name)))})\b")


def shown_as(slug: str, covered: Region) -> str:
    """The section that holds a finding of `slug` on an exam of these regions."""
    section = BY_SLUG[slug]
    if slug == PULMONARY_ARTERIES or not section.region or section.region & covered:
        return slug
    if slug == "neck" and covered & Region.CHEST:
        return "mediastinum-nodes"
    return COLLAPSED[section.region]


def body_site(slug: str, covered: Region) -> str:
    if slug == "soft-tissues-bones" and covered == Region.CHEST:
        return "78904004"  # The chest wall. No one code fits the walls of other regions.
    return BY_SLUG[slug].body_site


def expanded(slug: str) -> tuple[str, ...]:
    """The sections that a collapsed one stands for. Any other stands for itself."""
    section = BY_SLUG[slug]
    if not section.is_collapsed:
        return (slug,)
    return tuple(
        one for one in FINE if BY_SLUG[one].region == section.region and one != PULMONARY_ARTERIES
    )


@cache
def of_exam(covered: Region) -> tuple[str, ...]:
    """The sections that an exam of these regions can have, in reading order."""
    shown = {shown_as(slug, covered) for slug in FINE}
    return tuple(slug for slug in SECTIONS if slug in shown)


@lru_cache(maxsize=4096)
def named_by(heading: str, covered: Region = BODY) -> tuple[str, ...]:
    """One section, several for a combined heading, or none for one that names no anatomy."""
    found: dict[str, None] = {}
    for name in _NAME.findall(" ".join(re.findall("[a-z]+", heading.lower()))):
        meant = [one for one in ALL if name.replace(" ", "_") in one.heading_words.split()]
        # A word such as "vessels" means those of the regions that the exam covers.
        in_view = [one for one in meant if one.region & covered] or meant
        for slug in (slug for one in in_view for slug in expanded(one.slug)):
            found[shown_as(slug, covered)] = None
    return tuple(found)
