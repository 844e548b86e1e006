"""Texts encoded once, for all the steps and seeds of tuning in the `readout` layout."""

import threading
from collections.abc import Callable
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np
import torch

from affectscope.lm.attention import Memory, Packing
from affectscope.lm.batches import longest_first, rows_for_a_pass
from affectscope.lm.engine import Engine
from affectscope.lm.layouts import NO_TOKENS, Texts

STORED = torch.bfloat16
"""Half the memory. It only steers the search for a prompt: every reported score is exact."""


class TextCache:
    """Keys and values by text. Past `memory` bytes they go to a nameless file in `folder`,
    since the system's temporary folder is often itself in memory."""

    def __init__(
        self,
        engine: Engine,
        texts: Texts,
        wanted: np.ndarray,
        memory: float,
        folder: Path,
        advance: Callable[[float], None],
    ) -> None:
        network, layout = engine.network, engine.layout
        self._device = network.device
        with torch.no_grad():
            sample = layout.encode(network, [NO_TOKENS])
        self._shapes = [x.shape[1:] for x in sample.keys + sample.values]
        self._row_bytes = sum(shape.numel() for shape in self._shapes) * STORED.itemsize
        self._rows = np.zeros(len(texts), dtype=np.int64)
        self._rows[wanted] = [layout.text_rows(texts[text]) for text in wanted]
        batches = [wanted[b] for b in longest_first(self._rows[wanted], rows_for_a_pass(network))]
        order = np.concatenate(batches)
        self._starts = np.zeros_like(self._rows)
        self._starts[order] = np.cumsum(self._rows[order]) - self._rows[order]
        self._lock = threading.Lock()
        self._file = SpooledTemporaryFile(dir=str(folder))  # noqa: SIM115 - kept open to read
        if self._rows.sum() * self._row_bytes > memory:
            self._file.rollover()

        @torch.no_grad()
        def store(batch: np.ndarray) -> None:
            encoded = layout.encode(network, [texts[text] for text in batch])
            rows = torch.cat(
                [x.to(STORED).flatten(1) for x in encoded.keys + encoded.values], dim=1
            )
            data = rows.cpu().view(torch.uint8).numpy().data
            with self._lock:
                self._file.seek(self._starts[batch[0]] * self._row_bytes)
                self._file.write(data)
            advance(len(batch) / len(order))

        list(engine.each(store, batches))

    def recall(self, texts: np.ndarray) -> Memory:
        packing = Packing(self._rows[texts], self._device)
        data = np.empty((packing.ends[-1], self._row_bytes), dtype=np.uint8)
        with self._lock:
            for text, start, end in zip(texts, packing.starts, packing.ends, strict=True):
                self._file.seek(self._starts[text] * self._row_bytes)
                self._file.readinto(data[start:end].data)
        flat = packing.tensor(data).view(STORED).split([s.numel() for s in self._shapes], dim=1)
        parts = [x.view(len(x), *shape) for x, shape in zip(flat, self._shapes, strict=True)]
        return Memory(packing, parts[: len(parts) // 2], parts[len(parts) // 2 :])
