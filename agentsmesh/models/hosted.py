"""The transport to hosted providers, through litellm."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, ClassVar
from weakref import WeakSet

import anyio

from agentsmesh.core.chat import TextSink
from agentsmesh.core.limits import REPLY_BYTES
from agentsmesh.core.values import Json
from agentsmesh.models.encoding import clean_copy, encode
from agentsmesh.models.failures import Cause, Failure
from agentsmesh.models.keys import Key
from agentsmesh.models.litellm_loader import load_litellm
from agentsmesh.models.streams import Assembly

_ARGUMENTS = frozenset(
    {"model", "messages", "input", "tools", "tool_choice", "parallel_tool_calls", "response_format", "stop", "seed"}
    | {"max_tokens", "max_completion_tokens", "temperature", "top_p", "top_k", "logit_bias", "service_tier"}
    | {"frequency_penalty", "presence_penalty", "reasoning_effort", "thinking", "verbosity"}
)
"""Other fields go into the body as they are. As arguments they could steer litellm, and send a key elsewhere."""
_KEY_IN_OWN_HEADER = ("anthropic", "gemini", "azure_ai")
"""At a redirect httpx drops only the Authorization header, so these get a client that follows none."""


class HostedTransport:
    """Serves one model."""

    _in_use: ClassVar[WeakSet["HostedTransport"]] = WeakSet()
    """litellm's connections belong to the whole process, so the last of these to close closes them."""
    _session: ClassVar[Any] = None
    """A client that follows no redirect, for Azure, whose SDK takes one only through a global of litellm's."""

    def __init__(self, name: str, environ: Mapping[str, str], key: Key, silence_s: float) -> None:
        self._name = name
        self._environ = environ
        self._silence_s = silence_s
        self._litellm: Any = None
        self._client: Any = None
        self._starting = anyio.Lock()
        self.key = key

    async def complete(self, request: Json, on_text: TextSink | None) -> Json:
        await self._start()
        arguments = self._arguments(request)
        if on_text:
            return await self._streamed(arguments, Assembly(on_text))
        async with self._calling():
            completion: Json = (await self._litellm.acompletion(**arguments)).model_dump(warnings=False)
        if len(encode(completion)) > REPLY_BYTES:
            raise Failure.too_big()
        return completion

    async def embed(self, request: Json) -> Json:
        await self._start()
        async with self._calling():
            answer: Json = (await self._litellm.aembedding(**self._arguments(request))).model_dump(warnings=False)
        return answer

    async def aclose(self) -> None:
        litellm, client, self._litellm, self._client = self._litellm, self._client, None, None
        self._in_use.discard(self)
        if client:
            await client.close()
        if litellm and not self._in_use:
            from litellm.litellm_core_utils.logging_worker import GLOBAL_LOGGING_WORKER

            await anyio.lowlevel.checkpoint()  # lets the last reply reach the worker, which would start it again
            await GLOBAL_LOGGING_WORKER.stop(discard_pending=True)
            await litellm.close_litellm_async_clients()
            litellm.in_memory_llm_clients_cache.flush_cache()
            if session := HostedTransport._session:
                HostedTransport._session = litellm.aclient_session = None
                await session.close()

    async def _streamed(self, arguments: Json, assembly: Assembly) -> Json:
        with assembly.charged():
            async with self._calling():
                options = {"include_usage": True}
                stream = await self._litellm.acompletion(**arguments, stream=True, stream_options=options)
            try:
                while True:
                    async with self._calling():
                        chunk = await anext(stream, None)
                    if chunk is None:
                        return assembly.completion()
                    assembly.add(chunk.model_dump(warnings=False))
            finally:
                with anyio.move_on_after(1, shield=True):
                    await stream.aclose()

    def _arguments(self, request: Json) -> Json:
        request = clean_copy(request)
        arguments = {key: request.pop(key) for key in _ARGUMENTS & request.keys()}
        optional = {"extra_body": request, "api_key": self.key.value, "client": self._client}
        # Its own timeout is only a backstop, a little after ours.
        fixed = {"max_retries": 0, "drop_params": True, "timeout": self._silence_s + 5}
        return arguments | fixed | {key: value for key, value in optional.items() if value}

    async def _start(self) -> None:
        if self._litellm:
            return
        async with self._starting:
            if not self._litellm:
                self._litellm = await anyio.to_thread.run_sync(self._load, abandon_on_cancel=True)
                self._in_use.add(self)

    def _load(self) -> Any:
        litellm = load_litellm()
        try:
            _, provider, found, _ = litellm.get_llm_provider(self._name)
        except Exception as error:
            detail = "litellm knows no such provider. Name it like anthropic/claude-sonnet-4-5, or set a base URL"
            raise Failure(detail, cause=Cause.FINAL) from error
        self.key = self.key.for_provider(provider, self._environ, found, litellm.validate_environment(self._name))
        from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler

        if provider in _KEY_IN_OWN_HEADER:
            self._client = AsyncHTTPHandler(follow_redirects=False)
        if provider.startswith("azure") and litellm.aclient_session is None:
            HostedTransport._session = AsyncHTTPHandler(follow_redirects=False)
            litellm.aclient_session = HostedTransport._session.client
        return litellm

    @asynccontextmanager
    async def _calling(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self._silence_s):
                yield
        except TimeoutError as error:
            raise Failure.silent(self._silence_s) from error
        except Exception as error:  # litellm lets every kind through
            raise _failure(error) from error


def _failure(error: Exception) -> Failure:
    """Prefer the provider's own answer to litellm's reading of it, which changes some statuses."""
    import httpx

    for cause in _causes(error):
        if isinstance(cause, ImportError):
            return Failure(f"its provider needs a package that is not installed: {cause}", cause=Cause.FINAL)
        if isinstance(cause, json.JSONDecodeError):
            return Failure("its answer is not JSON")
        if isinstance(cause, httpx.HTTPStatusError) and cause.response.is_stream_consumed:
            return Failure.of_response(cause.response.status_code, cause.response.text, cause.response.headers)
    status = getattr(error, "status_code", None)
    detail = str(getattr(error, "message", error)).partition("Traceback")[0]
    headers = getattr(error, "litellm_response_headers", None) or {}
    return Failure.of_response(status, detail, headers) if isinstance(status, int) else Failure(detail)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
