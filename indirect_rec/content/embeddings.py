"""Sentence embeddings as a kind of column, beside the same text's TF-IDF."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.content.columns import (
    Block,
    Cells,
    Column,
    TermColumn,
    common_part,
    unit_rows,
    without,
)
from indirect_rec.errors import ContentError, OptionError, quoted
from indirect_rec.extras import import_extra
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.parts import part

MAX_TOKENS = 256
BATCH = 32
_HELD = "held vectors"


@part("embedding")
@dataclass(frozen=True)
class Embedding:
    """A column kind: text as words, and as a sentence embedding too.

    Only the name is saved, so a process that loads the recommender needs the same model to read
    new text. Token vectors are averaged, as sentence-transformers models expect.

    Args:
        model: A Hugging Face name, or a local folder that holds `tokenizer.json` and `file`.
        file: The path of the ONNX file within the model.
    """

    model: str = "Xenova/all-MiniLM-L6-v2"
    file: str = "onnx/model.onnx"

    def fit(self, name: str, cells: Cells) -> Column:
        return self.beside(TermColumn.fit(name, "text", cells))

    def beside(self, terms: TermColumn) -> EmbeddingColumn:
        return EmbeddingColumn(terms.name, "embedding", terms, self, self.embed(["width"]).shape[1])

    def embed(self, texts: list[str]) -> Floats:
        tokenizer, session = _open(str(self.model), self.file)
        wanted = [node.name for node in session.get_inputs()]

        def embed_batch(batch: slice) -> Floats:
            encodings = tokenizer.encode_batch(texts[batch])
            ids = np.array([encoding.ids for encoding in encodings], np.int64)
            mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
            tokens = session.run(None, {name: inputs[name] for name in wanted})[0]
            return unit_rows(np.einsum("btd,bt->bd", tokens, mask.astype(np.float32)))

        return np.vstack(in_chunks(embed_batch, len(texts), BATCH, "Embedding"))


EmbeddingChoice = bool | str | os.PathLike[str] | Embedding | None


def as_embedding(choice: EmbeddingChoice) -> Embedding | None:
    """Read `embeddings=`."""
    if choice is None or isinstance(choice, bool):
        return Embedding() if choice else None
    if isinstance(choice, str | os.PathLike):
        return Embedding(os.fspath(choice))
    if not isinstance(choice, Embedding):
        raise OptionError(
            f"embeddings is {quoted(choice)}. Give True, or a model's name or folder."
        )
    return choice


@part("embedding_column", 2)
@dataclass(eq=False, repr=False)
class EmbeddingColumn(Column):
    terms: TermColumn
    embedding: Embedding
    width: int
    centre: Floats | None = None  # see `common_part`

    @property
    def blocks(self) -> list[tuple[bool, int]]:
        return [*self.terms.blocks, (True, self.width)]

    def encode(self, cells: Cells) -> list[Block]:
        return [*self.terms.encode(cells), self.vectors(cells)]

    def vectors(self, cells: Cells) -> Floats:
        texts, found = self.terms.texts(cells), vars(self).get(_HELD, {})
        found[""] = np.zeros(self.width, np.float32)
        # Texts of like length share a batch, which then needs little padding.
        missing = sorted({t.strip() for t in texts} - found.keys(), key=lambda t: (len(t), t))
        if missing:
            vectors = without(self.embedding.embed(missing), self.centre)
            found.update(zip(missing, vectors, strict=True))
        return np.array([found[text.strip()] for text in texts]).reshape(-1, self.width)

    def centred(self, cells: Cells) -> EmbeddingColumn:
        """A copy that is centred on these cells, and holds their vectors."""
        vectors = self.vectors(cells)
        column = replace(self, centre=common_part(vectors))
        column.hold(cells, without(vectors, column.centre))
        return column

    def hold(self, cells: Cells, vectors: Floats) -> None:
        """Keep these vectors, and any that are computed later, until `release`. None is saved."""
        pairs = zip(map(str.strip, self.terms.texts(cells)), unit_rows(vectors), strict=True)
        vars(self).setdefault(_HELD, {}).update(pair for pair in pairs if pair[1].any())

    def release(self) -> None:
        del vars(self)[_HELD]


@cache
def _open(model: str, file: str) -> tuple[Any, Any]:
    # Otherwise onnxruntime reports to its maker, from a thread that hangs a forked child at exit.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    hub, runtime, tokenizers = (
        import_extra(module, "embeddings")
        for module in ("huggingface_hub", "onnxruntime", "tokenizers")
    )

    def path(name: str) -> str:
        return str(Path(model, name)) if Path(model).is_dir() else hub.hf_hub_download(model, name)

    options = runtime.SessionOptions()
    # Its thread pool hangs such a child too, so our own threads run a batch each.
    options.intra_op_num_threads = 1
    try:
        tokenizer = tokenizers.Tokenizer.from_file(path("tokenizer.json"))
        session = runtime.InferenceSession(path(file), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # These libraries raise plain `Exception`, among others.
        raise ContentError(
            f"Can't open the embedding model {model!r}: {str(error).splitlines()[0]} Give a "
            f"Hugging Face name, or a folder with tokenizer.json and {file}."
        ) from error
    if not hasattr(tokenizer, "compile"):  # before tokenizers 1.0, which transformers still needs
        tokenizer.enable_truncation(MAX_TOKENS)
        tokenizer.enable_padding()
        return tokenizer, session
    tokenizer.truncation, tokenizer.padding = (
        tokenizers.Truncation(MAX_TOKENS),
        tokenizers.Padding(),
    )
    return tokenizer.compile(), session
