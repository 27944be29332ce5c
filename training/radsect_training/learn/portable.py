"""Moves a learner to the engine's files, with a parity check, and back."""

import io
import logging
import warnings
import zipfile
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from radsect.model import bundle
from radsect.model.bundle import Bundle, Thresholds
from radsect.model.decisions import sigmoid, softmax
from radsect.model.features import Vocabulary
from radsect.model.network import Networks
from radsect_training.learn.batches import Encoder, Example
from radsect_training.learn.embedder import Embedder
from radsect_training.learn.fit import Learner
from radsect_training.learn.network import Context
from radsect_training.learn.quantise import with_integer_convolution

CANDIDATE = "candidate"
_TOLERANCE = 0.01  # The embedding table is stored at half precision.
_INTEGER_TOLERANCE = 0.2


def to_bundle(learner: Learner, samples: Sequence[Example], thresholds: Thresholds) -> Bundle:
    """Raises unless the engine, on onnxruntime, scores the samples as torch does."""
    learner.cpu().eval()
    with torch.no_grad():
        batch = Encoder(learner.embedder.vocabulary).batch(samples)
        inputs, expected = learner.traced(batch)
    files = {
        name: _onnx(learner.networks[name.removesuffix(".onnx")], given)
        for name, given in inputs.items()
    }
    files |= {
        bundle.VOCABULARY: "\n".join(learner.embedder.vocabulary.words).encode(),
        bundle.EMBEDDINGS: _npy(learner.embedder.table()),
        bundle.WEIGHTS: _npz(learner.networks),
    }
    words = inputs[bundle.SENTENCES]["words"].numpy()
    integer = files | {bundle.SENTENCES: with_integer_convolution(files[bundle.SENTENCES], words)}
    for version, tolerance in ((files, _TOLERANCE), (integer, _INTEGER_TOLERANCE)):
        sealed = bundle.seal(version, CANDIDATE, thresholds, {})
        found = Networks(sealed).score(
            [one.shape for one in samples], [one.exam for one in samples]
        )
        _, ours, theirs = np.intersect1d(found.suspects + 1, expected.suspects, return_indices=True)
        gaps = (
            sigmoid(found.pieces) - sigmoid(expected.pieces[1:].numpy()),
            softmax(found.assertions[ours]) - softmax(expected.assertions[theirs].numpy()),
        )
        # A few suspects lose a neighbour that lies at the very threshold, so the rarest are let be.
        if not (gap := max(np.quantile(np.abs(one), 0.995) for one in gaps)) <= tolerance:
            raise RuntimeError(f"a probability differs by {gap} between torch and ONNX")
    return sealed


def from_bundle(source: Bundle) -> Learner:
    words, table = source.words(), source.embeddings()
    vocabulary = Vocabulary(words, len(table) - len(words) - 1)
    learner = Learner(Embedder(vocabulary, torch.from_numpy(table).float()), Context())
    with np.load(io.BytesIO(source.files[bundle.WEIGHTS]), allow_pickle=False) as weights:
        learner.networks.load_state_dict({name: torch.from_numpy(x) for name, x in weights.items()})
    return learner.eval()


def _onnx(network: nn.Module, inputs: dict[str, Tensor]) -> bytes:
    free = torch.export.Dim.DYNAMIC
    for name in ("torch.onnx", "onnxscript"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            kwargs=inputs,
            dynamic_shapes={
                name: {0: free, 1: free} if name == "order" else {0: free} for name in inputs
            },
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


def _npz(network: nn.Module) -> bytes:
    """As `numpy.savez` writes, but with no time stamps, so equal weights have equal hashes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, weights in network.state_dict().items():
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), _npy(weights.numpy()))
    return buffer.getvalue()
