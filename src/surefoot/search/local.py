"""ONNX models from a folder or the Hugging Face hub, run in threads."""

from __future__ import annotations

import asyncio
import json
import re
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surefoot import threads
from surefoot.core.errors import ConfigError, SurefootError
from surefoot.search.text import clipped

if TYPE_CHECKING:
    from surefoot.search.embedders import Floats

_WEIGHTS = ("onnx/model.onnx", "model.onnx")
_TOKENIZER, _POOLING, _PROMPTS = (
    "tokenizer.json",
    "1_Pooling/config.json",
    "config_sentence_transformers.json",
)
_MOST_TOKENS = 256
_BATCH = 16


def is_installed() -> bool:
    return all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub")))


class Model:
    """It is loaded by the first call. Only a model that the user chose can be misconfigured."""

    english_only = False
    """Known once it is loaded."""

    def __init__(self, source: str, variable: str, chosen: bool = True) -> None:
        self._source, self._chosen = source, chosen
        self._hint = (
            f"Set {variable} to `none`, or to a hub id or a folder that has {_TOKENIZER} and {_WEIGHTS[0]}."
        )
        if not is_installed():
            message = f"{variable} names a model, and the packages that run it are missing."
            raise ConfigError(message, hint="pip install 'surefoot[embeddings]'")
        self.name = source
        self._folder: Path | None = None
        if (folder := Path(source).expanduser()).is_dir():
            self._folder = folder.resolve()
            weights = self._weights(self._folder).stat()
            self.name = f"{self._folder}@{weights.st_size}-{int(weights.st_mtime)}"
        elif not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source, re.ASCII):
            raise ConfigError(f"There is no folder {source!r}.", hint=self._hint)
        self._loading: Future[None] | None = None
        self._lock = threading.Lock()

    def _weights(self, folder: Path) -> Path:
        for name in _WEIGHTS:
            if (folder / name).is_file() and (folder / _TOKENIZER).is_file():
                return folder / name
        raise ConfigError(f"There is no ONNX model with its tokenizer in {folder}.", hint=self._hint)

    def _download(self) -> Path:
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        # The weights come last, so with them the rest is there, and the hub is never asked again.
        if isinstance(held := try_to_load_from_cache(self._source, _WEIGHTS[0]), str):
            return Path(held).parents[1]
        try:
            hf_hub_download(self._source, _TOKENIZER)
            for optional in (_POOLING, _PROMPTS):
                with suppress(errors.EntryNotFoundError):
                    hf_hub_download(self._source, optional)
            return Path(hf_hub_download(self._source, _WEIGHTS[0])).parents[1]
        except Exception as error:
            absent = isinstance(error, errors.RepositoryNotFoundError | errors.RemoteEntryNotFoundError)
            kind = ConfigError if absent and self._chosen else SurefootError
            message = f"{self._source} is no folder, and cannot be downloaded: {error}"
            raise kind(message, hint=f"Check the name and the network. {self._hint}") from None

    def _load(self, folder: Path) -> None:
        import onnxruntime
        from tokenizers import Padding, Tokenizer, Truncation

        tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER))
        tokenizer.truncation = Truncation(_MOST_TOKENS)
        tokenizer.padding = Padding(pad_id=tokenizer.padding.pad_id if tokenizer.padding else 0)
        self._tokenizer = tokenizer.compile()
        # To a vocabulary without these everyday characters, both words are the same unknown tokens.
        self.english_only = self._tokenizer.encode("喜欢").ids == self._tokenizer.encode("退款").ids
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # calls run side by side, and idle ONNX threads spin
        self._session = onnxruntime.InferenceSession(self._weights(folder), options, ["CPUExecutionProvider"])

    async def ready(self) -> None:
        """Callers share one attempt, and after a failure the next caller makes another."""
        with self._lock:
            if self._loading is None or (self._loading.done() and self._loading.exception()):
                self._loading = threads.start(self._open)
            loading = self._loading
        await asyncio.wrap_future(loading)

    def _open(self) -> None:
        folder = self._folder or self._download()
        try:
            self._load(folder)
        except Exception as error:
            kind = ConfigError if self._chosen else SurefootError
            raise kind(f"The model in {folder} cannot be loaded: {error}", hint=self._hint) from None

    def run(self, inputs: Sequence[str | tuple[str, str]]) -> tuple[Floats, Floats]:
        """The model's first output, and which tokens are not padding."""
        import numpy as np

        encoded = self._tokenizer.encode_batch(inputs)
        given = {
            "input_ids": np.array([each.ids for each in encoded], np.int64),
            "attention_mask": np.array([each.attention_mask for each in encoded], np.int64),
            "token_type_ids": np.array([each.type_ids for each in encoded], np.int64),
        }
        try:
            outputs = self._session.run(
                None, {each.name: given[each.name] for each in self._session.get_inputs()}
            )
        except Exception as error:
            raise SurefootError(f"{self._source} failed: {error!r}", hint=self._hint) from None
        return outputs[0], given["attention_mask"]


class LocalEmbedder(Model):
    is_local = True

    def __init__(self, source: str, chosen: bool = True) -> None:
        super().__init__(source, "SUREFOOT_EMBEDDER", chosen)

    def _load(self, folder: Path) -> None:
        pooling, config = _settings(folder / _POOLING), _settings(folder / _PROMPTS)
        self._first_token = pooling.get("pooling_mode_cls_token", False)
        is_e5 = re.search(r"\be5\b", Path(self._source).name)  # they need prompts, and do not declare them
        self._prompts = {"query": "query: ", "document": "passage: "} if is_e5 else config.get("prompts", {})
        super()._load(folder)

    async def embed(self, texts: Sequence[str], *, query: bool = False) -> Floats:
        await self.ready()
        # Texts of like length need little padding, and a cancel takes effect between batches.
        order = sorted(range(len(texts)), key=lambda at: len(texts[at]))
        rows: dict[int, Floats] = {}
        for start in range(0, len(order), _BATCH):
            batch = order[start : start + _BATCH]
            job = threads.start(partial(self._embed, [texts[at] for at in batch], query))
            rows.update(zip(batch, await asyncio.wrap_future(job), strict=True))
        return unit_rows([rows[at] for at in range(len(texts))])

    def _embed(self, texts: list[str], query: bool) -> Floats:
        prompt = self._prompts.get("query" if query else "document", "")
        states, mask = self.run([prompt + clipped(text) for text in texts])
        if states.ndim == 2:
            return states
        pooled: Floats = states[:, 0] if self._first_token else (states * mask[:, :, None]).sum(axis=1)
        return pooled


def _settings(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def unit_rows(rows: Sequence[Any]) -> Floats:
    import numpy as np

    matrix = np.array(rows, np.float32) if rows else np.zeros((0, 0), np.float32)
    matrix /= np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-12)
    return matrix
