"""radsect files the findings of chest CT reports under anatomical sections, as FHIR."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from radsect.api import Engine, convert
    from radsect.consumer import read_report, section_sentences
    from radsect.report import SECTIONS, Outcome, Result, Sentence

# onnxruntime reports its use to its makers unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "SECTIONS",
    "Engine",
    "Outcome",
    "Result",
    "Sentence",
    "convert",
    "read_report",
    "section_sentences",
]

_HOMES = {
    "radsect.consumer": ("read_report", "section_sentences"),
    "radsect.api": ("Engine", "convert"),
    "radsect.report": ("SECTIONS", "Outcome", "Result", "Sentence"),
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that neither `--help` nor a consumer waits for the model.
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'radsect' has no attribute {name!r}")
