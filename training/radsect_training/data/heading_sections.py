"""Which sections a sub-heading names. Only training uses this: it is where labels come from."""

import re

from radsect.report import OTHER, PULMONARY_ARTERIES
from radsect.text import headings

# Each match is taken out of the heading, so phrases come before the words that they hold.
_TERMS = [
    (re.compile(rf"\b(?:{pattern})\b"), sections)
    for pattern, sections in (
        (r"(?:mediastinal|soft tissue|lung|parenchymal) windows?", ()),
        (
            r"(?:pulmonary|lung) (?:arter\w+|vascula\w+|vessels|circulation|trunk|embol\w+)"
            r"|pe|ctpa",
            (PULMONARY_ARTERIES,),
        ),
        (r"pulmonary veins?|great vessels|coronary arter\w+", ("cardiovascular",)),
        (r"below(?: the)? diaphragm|abdominal aorta", ("upper-abdomen",)),
        (r"vascula\w+|vessels|arteries", (PULMONARY_ARTERIES, "cardiovascular")),
        (r"cardiomediastin\w+", ("cardiovascular", "mediastinum-nodes")),
        (
            r"lungs?|pulmonary|parenchyma\w*|airways?|trache\w+|bronch\w+|nodules",
            ("lungs-airways",),
        ),
        (r"pleura\w*", ("pleura",)),
        (
            r"mediastin\w+|hil(?:a|um|ar)|lymph\w*|nod(?:es?|al)|o?esophagus|thymus|thyroid|neck"
            r"|axill\w+|supraclavicular",
            ("mediastinum-nodes",),
        ),
        (r"heart|cardi\w+|pericard\w+|aort\w+|coronar\w+|valves|veins", ("cardiovascular",)),
        (
            r"bon(?:es?|y)|osseous|(?:musculo)?skelet\w+|msk|spine|ribs|soft tissues?|wall"
            r"|breasts?",
            ("soft-tissues-bones",),
        ),
        (
            r"abdom\w+|(?:sub|infra)diaphragmatic|liver|spleen|adrenals?|kidneys|pancreas"
            r"|gallbladder|(?:hepato)?biliary|stomach|bowel|pelvis",
            ("upper-abdomen",),
        ),
        (r"lines?|tubes?|devices?|catheters?|drains?|hardware|apparatus", ("lines-tubes",)),
        (r"comparisons?|technique", (OTHER,)),
    )
]

#: Headings as sites write them, for showing the network each section under many.
EXAMPLES = (
    "Pulmonary arteries|Pulmonary vasculature|Pulmonary artery|Vasculature|Vessels|Lungs|Lung"
    "|Lung parenchyma|Airways|Lungs and airways|Lungs and pleura|Lungs/pleura|Pleura|Pleural spaces"
    "|Mediastinum|Mediastinum and hila|Lymph nodes|Lower neck|Thyroid|Esophagus|Heart|Cardiac"
    "|Heart and mediastinum|Heart and great vessels|Cardiovascular|Aorta|Pericardium|Bones"
    "|Coronary arteries|Chest wall|Soft tissues|Bones and soft tissues|Musculoskeletal|Skeleton"
    "|Osseous structures|Breasts|Upper abdomen|Abdomen|Liver|Adrenals|Kidneys|Spleen|Pancreas"
    "|Gallbladder|Lines and tubes|Lines/tubes|Support devices|Medical devices|Hardware|Comparison"
).split("|")


def sections_of(heading: str) -> tuple[str, ...]:
    """One section, several for a combined heading, or none for one that names no anatomy."""
    words = headings.normalised(heading)
    found: list[str] = []
    for pattern, sections in _TERMS:
        words, count = pattern.subn("|", words)
        if count:
            found += sections
    return tuple(dict.fromkeys(found))
