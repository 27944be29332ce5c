"""radsect files the findings of radiology reports under anatomical sections, as FHIR."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from radsect.api import Engine, convert
    from radsect.consumer import embolism, read_report, review_reasons, section_sentences
    from radsect.report import Embolism, Outcome, Result
    from radsect.sections import SECTIONS
    from radsect.sentence import Sentence

# onnxruntime reports its use to its makers unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "SECTIONS",
    "Embolism",
    "Engine",
    "Outcome",
    "Result",
    "Sentence",
    "convert",
    "embolism",
    "read_report",
    "review_reasons",
    "section_sentences",
]

_HOMES = {
    "radsect.consumer": ("embolism", "read_report", "review_reasons", "section_sentences"),
    "radsect.api": ("Engine", "convert"),
    "radsect.report": ("Embolism", "Outcome", "Result"),
    "radsect.sections": ("SECTIONS",),
    "radsect.sentence": ("Sentence",),
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that neither `--help` nor a consumer waits for the model.
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'radsect' has no attribute {name!r}")
