"""The small pieces of FHIR's JSON that its writers and readers share."""

from typing import Any

import orjson
from orjson import Fragment

Json = dict[str, Any]

BASE = "https://radsect.example/fhir"
HL7 = "http://terminology.hl7.org/CodeSystem"


def fixed(value: object) -> Fragment:
    """JSON that is the same in every report, written once."""
    return Fragment(orjson.dumps(value))


def concept(system: str, code: str, **rest: str) -> Json:
    return {"coding": [{"system": system, "code": code}], **rest}


def values(element: Json, url: str) -> list[Any]:
    """The values of an element's extensions of one kind."""
    return [
        value
        for extension in element.get("extension", [])
        if extension["url"] == url
        for name, value in extension.items()
        if name.startswith("value")
    ]
