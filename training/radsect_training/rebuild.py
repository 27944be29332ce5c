"""Rebuilds the shipped model from the corpus: `python -m radsect_training.rebuild`."""

from pathlib import Path

import click

from radsect.model import bundle
from radsect_models import SHIPPED
from radsect_training.data import voices
from radsect_training.judge import gate, scoring
from radsect_training.learn import calibrate, fit, portable, pretrained
from radsect_training.learn.embedder import Embedder
from radsect_training.learn.network import Network

VERSION = "1.0.0"
_EPOCHS = 24
_LEARNING_RATE = 4e-3


@click.command()
@click.option("--out", type=Path, default=SHIPPED, help="Where to write the bundle.")
@click.option("--seed", default=0)
@click.option("--as-published", is_flag=True, help="Train the paper's design, as a baseline.")
def rebuild(out: Path, seed: int, as_published: bool) -> None:
    """Train on the corpus, and choose thresholds on its held-out voices."""
    if as_published and out == SHIPPED:
        raise click.UsageError("Give the baseline an --out folder of its own.")
    fit.seed(seed)
    reports, held_out = voices.training_reports(), voices.held_out_reports()
    vocabulary = pretrained.vocabulary(reports)
    vectors = pretrained.vectors(vocabulary.words)
    embedder = Embedder(vocabulary, pretrained=vectors, with_ngrams=not as_published)
    learner = fit.Learner(embedder, Network(as_published))
    fit.fit(learner, lambda _: reports, fit.Schedule(_EPOCHS, _LEARNING_RATE, seed))

    trained = portable.to_bundle(learner, reports[::20], bundle.Thresholds())
    thresholds = calibrate.thresholds(trained, held_out)
    version = "as-published" if as_published else VERSION
    if as_published:
        # A softmax alone gives one section a sentence.
        thresholds = thresholds.model_copy(update={"second_section": 1.0, "embolism": 1.0})
    scores = scoring.scores(
        scoring.judge(bundle.seal(trained.files, version, thresholds, {}), held_out)
    )
    record = {gate.CORPUS: {name: score.as_record() for name, score in scores.items()}}
    bundle.seal(trained.files, version, thresholds, record).save(out)
    click.echo("\n".join(f"{name:<17}{score}" for name, score in scores.items()))


if __name__ == "__main__":
    rebuild()
