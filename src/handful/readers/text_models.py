"""Texts as a pretrained model's embeddings, kept in the descriptor cache."""

from __future__ import annotations

import functools
import hashlib
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from handful.errors import InputError
from handful.progress import track
from handful.readers import cache
from handful.readers.models import load_model, load_part, model_version
from handful.readers.tabular.cells import distinct, tidy
from handful.readers.tabular.features import gather_rows

CHUNK = 2_048  # texts in a cache entry; appending to a file leaves the earlier entries valid
MAX_TOKENS = 512
_BATCH_TOKENS = 4_096
_MAX_CHARACTERS = 20 * MAX_TOKENS


def embed_texts(chunks: Iterable[pl.Series], n_texts: int, name: str) -> np.ndarray:
    """One float32 row for each text. The model is loaded only if the cache lacks some."""
    embedder = functools.cache(lambda: _embedder(name))
    version = model_version(name)

    def embedded(chunk: pl.Series) -> np.ndarray:
        values, positions = distinct(tidy(chunk.str.head(_MAX_CHARACTERS)))
        texts = values.to_list()
        key = ("texts", version, hashlib.sha256(json.dumps(texts).encode()).hexdigest())
        if (entry := cache.load(key)) is None:
            cache.store(key, entry := {"rows": embedder()(texts)})
        return entry["rows"][positions]

    rows = gather_rows(map(embedded, track(chunks, "Embedding", -(-n_texts // CHUNK), "block")), n_texts)
    cache.trim()
    return rows


def _settings(name: str, file: str) -> dict[str, Any]:
    """One of the files in which a Sentence Transformers model says how to use it; empty for other models."""
    from transformers.utils import cached_file

    try:
        return json.loads(Path(str(cached_file(name, file))).read_bytes())
    except OSError:
        return {}


def _embedder(name: str) -> Callable[[list[str]], np.ndarray]:
    model = load_model(name)
    if model.main_input_name != "input_ids":
        raise InputError(f"{name} is not a text model; try sentence-transformers/all-MiniLM-L6-v2")
    model = model.get_encoder() if model.config.is_encoder_decoder else getattr(model, "text_model", model)
    tokenizer = load_part("AutoTokenizer", name)
    own_limit = _settings(name, "sentence_bert_config.json").get("max_seq_length") or MAX_TOKENS
    limit = min(own_limit, MAX_TOKENS, tokenizer.model_max_length)
    limit = min(limit, getattr(model.config, "max_position_embeddings", limit))
    pooling = _settings(name, "1_Pooling/config.json")
    modes = [key for key, chosen in pooling.items() if chosen is True]
    mode = str(pooling.get("pooling_mode") or modes)

    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model.to(device)

    def pooled(tokens: list[list[int]]) -> np.ndarray:
        lengths = torch.tensor([len(ids) for ids in tokens], device=device)
        ids = torch.nn.utils.rnn.pad_sequence(
            [torch.tensor(ids) for ids in tokens], batch_first=True, padding_value=tokenizer.pad_token_id or 0
        ).to(device)
        mask = torch.arange(ids.shape[1], device=device) < lengths[:, None]
        states = model(input_ids=ids, attention_mask=mask.long()).last_hidden_state
        if "cls" in mode:
            rows = states[:, 0]
        elif "lasttoken" in mode:
            rows = states[torch.arange(len(tokens)), lengths - 1]
        elif "max" in mode:
            rows = states.masked_fill(~mask[..., None], -torch.inf).amax(1)
        else:
            rows = (states * mask[..., None]).sum(1) / lengths[:, None]
        return rows.cpu().numpy()

    def embed(texts: list[str]) -> np.ndarray:
        tokens = tokenizer([text or "." for text in texts], truncation=True, max_length=limit)["input_ids"]
        # Longest first, so that each batch holds texts of about one length and little is padding.
        order = sorted(range(len(tokens)), key=lambda text: -len(tokens[text]))
        parts, start = [], 0
        with torch.inference_mode():
            while start < len(order):
                batch = order[start : start + max(1, min(128, _BATCH_TOKENS // len(tokens[order[start]])))]
                parts.append(pooled([tokens[text] for text in batch]))
                start += len(batch)
        return np.concatenate(parts)[np.argsort(order)]

    return embed
