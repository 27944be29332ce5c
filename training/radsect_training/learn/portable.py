"""Moves a learner to the engine's files, with a parity check, and back."""

import io
import logging
import warnings
import zipfile
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from radsect.model import bundle
from radsect.model.bundle import Bundle, Thresholds
from radsect.model.decisions import sigmoid
from radsect.model.features import Vocabulary
from radsect.model.network import Model
from radsect_training.data import labelled
from radsect_training.data.labelled import Labels
from radsect_training.learn.embedder import Embedder
from radsect_training.learn.fit import Learner
from radsect_training.learn.network import Network
from radsect_training.learn.quantise import with_integer_convolution

CANDIDATE = "candidate"
_TOLERANCE = 0.01  # The embedding table is stored at half precision.
_INTEGER_TOLERANCE = 0.2


def to_bundle(learner: Learner, samples: Sequence[Labels], thresholds: Thresholds) -> Bundle:
    """Raises unless the engine, on onnxruntime, scores the samples as torch does."""
    learner.eval()
    files = {
        bundle.NETWORK: _onnx(learner, samples[:3]),
        bundle.VOCABULARY: "\n".join(learner.embedder.vocabulary.words).encode(),
        bundle.EMBEDDINGS: _npy(learner.embedder.table()),
        bundle.WEIGHTS: _npz(learner.network),
    }
    with torch.no_grad():
        expected, words = learner(samples)[0].numpy(), learner.inputs(samples)["words"].numpy()
    integer = files | {bundle.NETWORK: with_integer_convolution(files[bundle.NETWORK], words)}
    for version, tolerance in ((files, _TOLERANCE), (integer, _INTEGER_TOLERANCE)):
        sealed = bundle.seal(version, CANDIDATE, thresholds, {})
        found = Model(sealed).score(labelled.for_model(samples))
        if not (gap := float(np.abs(sigmoid(found) - sigmoid(expected)).max())) <= tolerance:
            raise RuntimeError(f"a probability differs by {gap} between torch and ONNX")
    return sealed


def from_bundle(source: Bundle) -> Learner:
    words, table = source.words(), source.embeddings()
    vocabulary = Vocabulary(words, len(table) - len(words) - 1)
    network = Network()
    with np.load(io.BytesIO(source.files[bundle.WEIGHTS]), allow_pickle=False) as weights:
        network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    return Learner(Embedder(vocabulary, torch.from_numpy(table).float()), network).eval()


def _onnx(learner: Learner, samples: Sequence[Labels]) -> bytes:
    with torch.no_grad():
        inputs = learner.inputs(samples)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            learner.network,
            kwargs=inputs,
            dynamic_shapes={name: {0: torch.export.Dim.DYNAMIC} for name in inputs},
            output_names=["scores"],
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter's notes are stack traces, with the paths of the machine that it ran on.
    graph = model.graph
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        del item.metadata_props[:]
    return bytes(model.SerializeToString())


def _npy(array: NDArray[np.floating]) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def _npz(network: Network) -> bytes:
    """As `numpy.savez` writes, but with no time stamps, so equal weights have equal hashes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, weights in network.state_dict().items():
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), _npy(weights.numpy()))
    return buffer.getvalue()
