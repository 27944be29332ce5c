"""The URI that FHIR gives to the universal id of an assigning authority."""

import re
from functools import lru_cache

_OID = re.compile(r"[012](?:\.(?:0|[1-9][0-9]*))+")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_URI = re.compile(r"(?:https?://|urn:)[!-~]+")


@lru_cache(maxsize=256)
def of(universal_id: str, id_type: str) -> str:
    """HD-2 and HD-3 as a system, or "" for an id that is only local, as another site may use it."""
    id_type = id_type.upper()
    if id_type in ("ISO", "OID", "") and _OID.fullmatch(universal_id):
        return f"urn:oid:{universal_id}"
    if id_type in ("UUID", "GUID", "") and _UUID.fullmatch(universal_id.lower()):
        return f"urn:uuid:{universal_id.lower()}"
    return universal_id if id_type in ("URI", "") and _URI.fullmatch(universal_id) else ""
