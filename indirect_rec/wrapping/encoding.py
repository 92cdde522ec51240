"""Fitting the encoder: the columns, which texts get a sentence embedding, and the weights."""

from __future__ import annotations

from dataclasses import replace
from typing import Protocol

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.content.columns import TermColumn
from indirect_rec.content.embeddings import EmbeddingColumn
from indirect_rec.content.encoder import Encoder
from indirect_rec.content.weighting import (
    Similarity,
    SimilarityKernel,
    sample_size,
    tune_similarity,
)
from indirect_rec.data.table import Table
from indirect_rec.model.known import Known
from indirect_rec.model.strategy import Estimator
from indirect_rec.numerics.statistics import is_clear_gain
from indirect_rec.serving.options import Options
from indirect_rec.serving.state import State


class Tuned(Protocol):
    """An earlier fit, of items or of profiles, whose settings can be kept."""

    encoder: Encoder
    known: Known
    estimator: Estimator


def fit_encoder(
    described: Table, vectors: Floats, options: Options, earlier: State | None, kept: Tuned | None
) -> tuple[Encoder, SimilarityKernel]:
    """`described` is in random order, and `vectors` are the base model's for its first rows."""
    encoder = Encoder.fit(described, options.columns)
    sample = described.take(np.arange(min(len(vectors), sample_size(len(encoder.weights)))))
    targets = vectors[: len(sample)] - vectors[: len(sample)].mean(axis=0)

    def embedded(encoder: Encoder, column: EmbeddingColumn) -> Encoder:
        return encoder.with_column(_prepared(column, sample, earlier))

    def tuned(encoder: Encoder) -> Similarity:
        return tune_similarity(encoder.blocks(sample), targets)

    for asked_for in encoder.embedded:
        encoder = embedded(encoder, asked_for)
    texts = [
        options.embeddings.beside(column)
        for column in encoder.columns
        if options.embeddings and isinstance(column, TermColumn) and column.kind == "text"
    ]
    if kept and texts and earlier and earlier.options.embeddings == options.embeddings:
        for column in texts:
            if kept.encoder.kinds.get(column.name) == "embedding":
                encoder = embedded(encoder, column)
        texts = []
    if kept and not texts and kept.encoder.block_names == encoder.block_names:
        return encoder.weighted(kept.encoder.weights), kept.known.kernel

    best = tuned(encoder) if texts or options.strategy.tunes_similarity else Similarity()
    for column in texts:
        trial = tuned(candidate := embedded(encoder, column))
        # A catalogue too small to validate on gets what was asked for.
        if best.errors is None or is_clear_gain(best.errors - trial.errors):
            encoder, best = candidate, trial
    best = best if options.strategy.tunes_similarity else Similarity()
    return encoder.weighted(best.weights), best.kernel


def _prepared(column: EmbeddingColumn, sample: Table, earlier: State | None) -> EmbeddingColumn:
    """A column that holds the vectors of the earlier state, or else of the sample."""
    olds = earlier.encoder.embedded if earlier else ()
    old = next((each for each in olds if each.name == column.name), None)
    if not (earlier and old and old.embedding == column.embedding):
        return column.centred(sample.column(column.name))
    column = replace(column, centre=old.centre)
    for entries in (segment.entries for segment in earlier.catalogue.segments):
        stored = earlier.encoder.dense_block(entries.features, old.name)
        column.hold(entries.records.column(old.name), stored)
    return column
