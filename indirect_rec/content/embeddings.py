"""Sentence embeddings as a kind of column, beside the same text's TF-IDF."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.content.columns import Block, Cells, Column, TermColumn, spelled, unit_rows
from indirect_rec.content.terms import normalise_text
from indirect_rec.data.table import as_objects
from indirect_rec.errors import ContentError
from indirect_rec.extras import import_extra
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.parts import part

MAX_TOKENS = 256
BATCH = 32


@part("embedding")
@dataclass(frozen=True)
class Embedding:
    """A column kind: text as words, and as a sentence embedding too.

    `model` is a Hugging Face name or a local folder that holds `tokenizer.json` and the ONNX
    `file`. Token vectors are averaged, as sentence-transformers models expect. Only the name is
    saved, so a process that loads the recommender needs the same model to read new text.
    """

    model: str = "Xenova/all-MiniLM-L6-v2"
    file: str = "onnx/model.onnx"

    def fit(self, name: str, cells: Cells) -> Column:
        width = self.embed(["width"]).shape[1]
        return EmbeddingColumn(name, "embedding", TermColumn.fit(name, "text", cells), self, width)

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


@part("embedding_column")
@dataclass(eq=False, repr=False)
class EmbeddingColumn(Column):
    terms: TermColumn
    embedding: Embedding
    width: int

    @property
    def blocks(self) -> list[tuple[bool, int]]:
        return [*self.terms.blocks, (True, self.width)]

    def encode(self, cells: Cells) -> list[Block]:
        texts = [normalise_text(spelled(cell)).strip() for cell in as_objects(cells)]
        # Texts of like length share a batch, which then needs little padding.
        distinct = sorted(set(texts) - {""}, key=lambda text: (len(text), text))
        vectors = np.zeros((len(distinct) + 1, self.width), np.float32)
        if distinct:
            vectors[:-1] = self.embedding.embed(distinct)
        rows = {text: row for row, text in enumerate(distinct)}
        return [*self.terms.encode(cells), vectors[[rows.get(text, -1) for text in texts]]]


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
