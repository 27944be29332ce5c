"""Rebuilds the shipped model from the corpus: `python -m radsect_training.rebuild`."""

import os
import random
from pathlib import Path

import click
import torch
from torch import Tensor

from radsect.model import bundle
from radsect.model.bundle import Bundle
from radsect.model.features import Vocabulary
from radsect_models import SHIPPED
from radsect_training.data import voices
from radsect_training.data.labelled import Draft
from radsect_training.data.layouts import Composer
from radsect_training.judge import gate, scoring
from radsect_training.learn import batches, calibrate, fit, portable, pretrained
from radsect_training.learn.baseline import AsPublished
from radsect_training.learn.embedder import Embedder
from radsect_training.learn.network import Context

VERSION = "2.0.0"
_LEARNING_RATE = 4e-3


@click.command()
@click.option("--out", type=Path, default=SHIPPED, help="Where to write the bundle.")
@click.option("--seed", default=0)
@click.option("--epochs", default=32)
@click.option("--as-published", is_flag=True, help="Train the paper's design, as a baseline.")
def rebuild(out: Path, seed: int, epochs: int, as_published: bool) -> None:
    """Train on the corpus, on a GPU if there is one, and calibrate on its held-out voices."""
    if as_published and out == SHIPPED:
        raise click.UsageError("Give the baseline an --out folder of its own.")
    drafts = voices.training_drafts()
    vocabulary = pretrained.vocabulary(drafts)
    helpers = min(6, (os.cpu_count() or 1) - 1)
    schedule = fit.Schedule(epochs, _LEARNING_RATE, seed, helpers, with_ngrams=not as_published)
    learner = trained(drafts, vocabulary, pretrained.vectors(vocabulary.words), schedule)
    model = sealed(learner, drafts, "as-published" if as_published else VERSION)
    model.save(out)
    for name, score in model.manifest.scores[gate.CORPUS].items():
        click.echo(f"{name:<17}{score['right']}/{score['total']}")


def trained(
    drafts: list[Draft], vocabulary: Vocabulary, vectors: Tensor, schedule: fit.Schedule
) -> fit.Learner:
    fit.seed(schedule.seed)
    context = Context() if schedule.with_ngrams else AsPublished()
    learner = fit.Learner(Embedder(vocabulary, pretrained=vectors), context)
    learner.to("cuda" if torch.cuda.is_available() else "cpu")
    # Real layouts are few, and no generator stands in for them.
    epoch = [*drafts, *[draft for draft in drafts if draft.is_laid_out or not draft.is_imaging] * 2]
    fit.fit(learner, Composer(drafts), lambda _: epoch, schedule)
    return learner


def sealed(learner: fit.Learner, drafts: list[Draft], version: str) -> Bundle:
    composer, rng, held_out = Composer(drafts), random.Random(0), voices.held_out_reports()
    samples = [batches.example(draft, composer, rng) for draft in rng.sample(drafts, 200)]
    model = calibrate.calibrated(
        portable.to_bundle(learner, samples, bundle.Thresholds()), held_out
    )
    scores = scoring.scores(scoring.judge(model, held_out))
    record = {gate.CORPUS: {name: score.as_record() for name, score in scores.items()}}
    return bundle.seal(model.files, version, model.manifest.thresholds, record)


if __name__ == "__main__":
    rebuild()
