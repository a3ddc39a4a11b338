"""Loads litellm so that it contacts no host but the model's, reads no `.env` and prints nothing."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_WHILE_LOADING = {"LITELLM_OFFLINE_MODE": "true", "LITELLM_MODE": "PRODUCTION"}
_SET_BY_LITELLM = ("TIKTOKEN_CACHE_DIR",)
_loading = threading.Lock()


def load_litellm() -> Any:
    """Return the module. The first call takes seconds, so make it in a thread."""
    with _loading:
        return _load()


@cache
def _load() -> Any:
    with _quiet_environment():
        import litellm
        from litellm.anthropic_beta_headers_manager import _load_beta_headers_config

        _load_beta_headers_config()  # now, or it is fetched from GitHub with the first request
    litellm.suppress_debug_info = True
    litellm.disable_hf_tokenizer_download = True
    litellm.disable_token_counter = True
    logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
    return litellm


@contextmanager
def _quiet_environment() -> Iterator[None]:
    before = {name: os.environ.get(name) for name in (*_WHILE_LOADING, *_SET_BY_LITELLM)}
    os.environ.update(_WHILE_LOADING)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
