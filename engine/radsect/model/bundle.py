"""A model on disk: a folder of data files and a manifest with their hashes. It holds no pickle."""

import hashlib
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from radsect.errors import BundleError
from radsect.report import MODEL_VERSION, ModelIdentity
from radsect.sections import FINE
from radsect.sentence import Assertion, Role
from radsect_models import SHIPPED

FORMAT = 2
MANIFEST = "manifest.json"
#: The three networks, in the order in which they run.
SENTENCES, CONTEXT, ASSERTIONS = "sentences.onnx", "context.onnx", "assertions.onnx"
NETWORK = "network.onnx"  # The only one of format 1.
VOCABULARY = "vocabulary.txt"
EMBEDDINGS = "embeddings.npy"
WEIGHTS = "weights.npz"  # What further training starts from. The engine does not use it.
_FILES = {
    1: (NETWORK, VOCABULARY, EMBEDDINGS, WEIGHTS),
    2: (SENTENCES, CONTEXT, ASSERTIONS, VOCABULARY, EMBEDDINGS, WEIGHTS),
}
#: The sections that the output columns of each format stand for.
SECTIONS = {
    1: (*FINE[:5], "soft-tissues-bones", "upper-abdomen", "lines-tubes", "other"),
    2: FINE,
}


class Thresholds(BaseModel):
    """How the network's scores become sections and flags."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    #: A further section is added above this probability.
    second_section: float = Field(0.5, ge=0, le=1)
    #: Above this probability of concerning an embolus, a sentence joins Pulmonary arteries.
    embolism: float = Field(0.5, ge=0, le=1)
    #: Below this confidence a sentence is flagged.
    confident: float = Field(0.9, ge=0, le=1)
    #: Logistic weights of `decisions.evidence`, which give the confidence.
    calibration: tuple[float, float, float] = (1.0, 0.0, 0.0)
    #: The assertions' scores are divided by this, which calibrates the embolism status.
    temperature: float = Field(1.0, gt=0)
    #: Taken from the scores of denying an embolus and of saying nothing, so that fewer are missed.
    caution: float = 0.0


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: int = Field(FORMAT, ge=1)
    version: str = Field(pattern=MODEL_VERSION)
    sections: tuple[str, ...] = FINE
    roles: tuple[str, ...] = tuple(Role)
    assertions: tuple[str, ...] = tuple(Assertion)
    thresholds: Thresholds
    scores: dict[str, Any] = {}
    files: dict[str, str]
    #: Covers everything above, and through `files` the whole bundle.
    sha256: str


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    files: dict[str, bytes]

    @property
    def identity(self) -> ModelIdentity:
        return ModelIdentity(self.manifest.version, self.manifest.sha256)

    def words(self) -> list[str]:
        return self.files[VOCABULARY].decode().split("\n")

    def embeddings(self) -> NDArray[np.float16]:
        table: NDArray[np.float16] = np.load(io.BytesIO(self.files[EMBEDDINGS]), allow_pickle=False)
        return table

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, data in self.files.items():
            (folder / name).write_bytes(data)
        options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
        (folder / MANIFEST).write_bytes(orjson.dumps(self.manifest.model_dump(), option=options))


def seal(
    files: dict[str, bytes], version: str, thresholds: Thresholds, scores: dict[str, Any]
) -> Bundle:
    hashes = {name: _sha256(data) for name, data in files.items()}
    draft = Manifest(version=version, thresholds=thresholds, scores=scores, files=hashes, sha256="")
    return Bundle(draft.model_copy(update={"sha256": _fingerprint(draft.model_dump())}), files)


def load(folder: Path | None = None) -> Bundle:
    """The bundle in a folder, or the shipped one. A refusal names the file at fault."""
    folder = folder or SHIPPED
    manifest = _manifest(folder / MANIFEST)
    files = {name: _read(folder / name) for name in _FILES[manifest.format]}
    for name, data in files.items():
        if _sha256(data) != manifest.files.get(name):
            raise BundleError(f"{folder / name} is damaged: its hash is not the one in {MANIFEST}")
    return Bundle(manifest, files)


def _manifest(path: Path) -> Manifest:
    try:
        fields = orjson.loads(_read(path))
        if fields["format"] > FORMAT:
            raise BundleError(
                f"{path} has format {fields['format']}, and this radsect reads up to {FORMAT}; "
                "upgrade radsect"
            )
        manifest = Manifest.model_validate(fields)
    except (orjson.JSONDecodeError, ValidationError, KeyError, TypeError):
        raise BundleError(f"{path} is damaged: it is not a radsect manifest") from None
    if _fingerprint(fields) != manifest.sha256:
        raise BundleError(f"{path} is damaged: it does not match its own hash")
    listed = (manifest.sections, manifest.roles, manifest.assertions)
    if listed != (SECTIONS[manifest.format], tuple(Role), tuple(Assertion)):
        raise BundleError(f"{path} lists other sections, roles or assertions than this radsect has")
    return manifest


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise BundleError(f"{path} cannot be read: {error.strerror}") from None


def _fingerprint(fields: dict[str, Any]) -> str:
    return _sha256(orjson.dumps(fields | {"sha256": ""}, option=orjson.OPT_SORT_KEYS))


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
