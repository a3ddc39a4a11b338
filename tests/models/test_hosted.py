"""The real litellm, against loopback servers that speak each provider's format."""

import copy
import json
import os
import subprocess
import sys
from dataclasses import replace

import anyio
import pytest

from agentsmesh.core.chat import Prompt
from agentsmesh.core.errors import ContextTooLong, ModelUnavailable
from tests.support.wire import USAGE, Events, Raw, call, chunk, drop, error, says, serving, stall
from tests.support.wire_providers import (
    claude_error,
    claude_events,
    claude_says,
    gemini_error,
    gemini_piece,
    gemini_says,
)

CLAUDE, GPT, GEMINI = "anthropic/claude-sonnet-4-5", "openai/gpt-4o", "gemini/gemini-2.5-flash"
# litellm silences these two of its own when it is imported, and pytest undoes that.
pytestmark = pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier", "ignore:Accessing the .* on the instance")

KEYS = {"ANTHROPIC_API_KEY": "Claude-Key-1", "OPENAI_API_KEY": "Gpt-Key-22", "GEMINI_API_KEY": "Gemini-Key-3"}
READ = {
    "name": "read",
    "description": "Read.",
    "parameters": {"type": "object", "properties": {"path": {"type": "string"}}},
}
PROMPT = Prompt([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Read a and b."}], [READ])
DONE = {
    CLAUDE: claude_says({"type": "text", "text": "Done."}),
    GPT: says("Done."),
    GEMINI: gemini_says({"text": "Done."}),
}


@pytest.fixture(autouse=True)
def providers_on_loopback(wire, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_BASE", wire.url)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{wire.url}/v1")
    monkeypatch.setenv("GEMINI_API_BASE", f"{wire.url}/v1beta")


@pytest.fixture
def hosted(open_models):
    return open_models(KEYS, model_retries=2).get


def answered(reply):
    """The next prompt, after a trip through the journal."""
    results = [{"role": "tool", "tool_call_id": made.id, "content": "its text"} for made in reply.calls]
    return replace(PROMPT, messages=json.loads(json.dumps([*PROMPT.messages, reply.message, *results])))


async def test_claude_gets_its_thinking_blocks_back(wire, hosted, on_text):
    blocks = [
        {"type": "thinking", "thinking": "First a, and then b.", "signature": "c2lnbmVk"},
        {"type": "redacted_thinking", "data": "aGlkZGVu"},
        {"type": "thinking", "thinking": "Both at once.", "signature": "YWdhaW4="},
        {"type": "text", "text": "Reading them."},
        {"type": "tool_use", "id": "toolu_01", "name": "read", "input": {"path": "a"}},
        {"type": "tool_use", "id": "toolu_02", "name": "read", "input": {}},
    ]
    wire.play(claude_says(*blocks, stop="tool_use"), DONE[CLAUDE])
    thinking = {"thinking": {"type": "enabled", "budget_tokens": 2000}}

    reply = await hosted(CLAUDE).reply(replace(PROMPT, extra=thinking), on_text)
    await hosted(CLAUDE).reply(replace(answered(reply), extra=thinking), on_text)

    assert reply.text == "Reading them."
    assert [(made.id, made.arguments) for made in reply.calls] == [("toolu_01", {"path": "a"}), ("toolu_02", {})]
    assert wire.bodies[1]["messages"][1] == {"role": "assistant", "content": blocks}
    assert wire.bodies[1]["thinking"] == thinking["thinking"]
    assert wire.seen[0].headers["x-api-key"] == KEYS["ANTHROPIC_API_KEY"]
    assert (reply.usage.input_tokens, reply.usage.cached_tokens, reply.usage.output_tokens) == (1210, 1000, 50)
    assert reply.usage.cost_usd == pytest.approx((10 * 3 + 1000 * 0.3 + 200 * 3.75 + 50 * 15) / 1e6)


async def test_claude_is_told_what_to_cache(wire, hosted):
    wire.play(claude_says({"type": "tool_use", "id": "toolu_01", "name": "read", "input": {}}), DONE[CLAUDE])
    prompt = answered(await hosted(CLAUDE).reply(PROMPT))
    before = copy.deepcopy(prompt)

    await hosted(CLAUDE).reply(prompt)

    sent = wire.bodies[1]
    assert sent["system"][-1]["cache_control"] == {"type": "ephemeral"}
    assert sent["messages"][-1]["content"][-1]["cache_control"] == {"type": "ephemeral"}
    assert json.dumps(sent).count("cache_control") == 2
    assert prompt == before


async def test_claude_can_be_asked_for_a_last_word_without_tools(wire, hosted):
    wire.play(claude_says({"type": "tool_use", "id": "toolu_01", "name": "read", "input": {}}), DONE[CLAUDE])
    prompt = replace(answered(await hosted(CLAUDE).reply(PROMPT)), tools=())
    assert (await hosted(CLAUDE).reply(prompt)).text == "Done."


async def test_gemini_gets_its_signatures_back(wire, hosted, on_text):
    first = {"functionCall": {"name": "read", "args": {"path": "a"}}, "thoughtSignature": "c2lnbmVk"}
    second = {"functionCall": {"name": "read", "args": {"path": "b"}}}
    wire.play(gemini_says({"text": "Both.", "thought": True}, first, second), DONE[GEMINI])

    reply = await hosted(GEMINI).reply(PROMPT, on_text)
    await hosted(GEMINI).reply(answered(reply), on_text)

    assert (reply.text, [made.arguments for made in reply.calls]) == ("", [{"path": "a"}, {"path": "b"}])
    _, turn, results = wire.bodies[1]["contents"]
    calls = [part for part in turn["parts"] if "text" not in part]
    assert [part.get("thoughtSignature") for part in calls] == ["c2lnbmVk", None]
    assert len(results["parts"]) == 2
    assert wire.seen[0].headers["x-goog-api-key"] == KEYS["GEMINI_API_KEY"]
    assert (reply.usage.input_tokens, reply.usage.cached_tokens, reply.usage.output_tokens) == (1210, 1000, 50)


async def test_openai_calls_go_there_and_back(wire, hosted, on_text):
    calls = [call("read", '{"path": "a"}', "call_a"), call("read", '{"path": ', "call_b")]
    wire.play(says(None, *calls, usage=USAGE | {"prompt_tokens_details": {"cached_tokens": 80}}), DONE[GPT])

    reply = await hosted(GPT).reply(PROMPT, on_text)
    await hosted(GPT).reply(answered(reply), on_text)

    assert [bool(made.fault) for made in reply.calls] == [False, True]
    assert wire.bodies[1]["messages"][2]["tool_calls"] == [calls[0], call("read", "{}", "call_b")]
    assert "cache_control" not in json.dumps(wire.bodies)
    assert wire.seen[0].headers["authorization"] == f"Bearer {KEYS['OPENAI_API_KEY']}"
    assert reply.usage.cost_usd == pytest.approx((20 * 2.5 + 80 * 1.25 + 10 * 10) / 1e6)


@pytest.mark.parametrize("name", DONE)
async def test_text_is_streamed_and_stray_bytes_do_no_harm(wire, hosted, name):
    wire.play(DONE[name])
    shown = []
    reply = await hosted(name).reply(Prompt([{"role": "user", "content": "caf\udce9"}]), shown.append)
    assert "".join(shown) == reply.text == "Done."
    assert "caf\ufffd" in json.dumps(wire.bodies, ensure_ascii=False)


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        (
            CLAUDE,
            claude_says({"type": "tool_use", "id": "t", "name": "read", "input": {"path": "a"}}, stop="max_tokens"),
        ),
        (GPT, says(None, call("read", '{"path": "a"}'), finish="length")),
        (GEMINI, gemini_says({"functionCall": {"name": "read", "args": {"path": "a"}}}, finish="MAX_TOKENS")),
    ],
)
async def test_a_call_that_was_cut_off_is_not_run(wire, hosted, name, answer, on_text):
    wire.play(answer)
    reply = await hosted(name).reply(PROMPT, on_text)
    assert reply.cut_off and "cut off" in reply.calls[0].fault


def quota(name):
    return {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": name}]}


def delay(seconds):
    return {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{seconds}s"}


OVER_QUOTA = "You exceeded your current quota, please check your plan and billing details."


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        (CLAUDE, claude_error(529, "overloaded_error", "Overloaded")),
        (CLAUDE, claude_error(429, "rate_limit_error", "Over the rate limit", {"retry-after": "0"})),
        (CLAUDE, drop),
        (CLAUDE, Raw("<html>")),
        (GPT, error(429, "Rate limit reached", {"retry-after-ms": "5"}, code="rate_limit_exceeded")),
        (GPT, error(503, "The engine is overloaded")),
        (GPT, drop),
        (GPT, Raw("<html>")),
        (GEMINI, gemini_error(503, "UNAVAILABLE", "The model is overloaded.")),
        (GEMINI, gemini_error(429, "RESOURCE_EXHAUSTED", OVER_QUOTA, quota("RequestsPerMinute"), delay(0))),
        (GEMINI, gemini_says(finish="MALFORMED_FUNCTION_CALL")),
        (GEMINI, Raw("<html>")),
    ],
)
async def test_a_passing_failure_is_retried(wire, hosted, name, answer, on_text):
    wire.play(answer, DONE[name])
    assert (await hosted(name).reply(PROMPT, on_text)).text == "Done."
    assert len(wire.seen) == 2


HALF = claude_events([{"type": "text", "text": "Half of a reply"}], "end_turn")[:5]


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        (CLAUDE, Events([*HALF, {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}])),
        (CLAUDE, Events(HALF, then="drop")),
        (CLAUDE, Events(HALF)),
        (
            GPT,
            Events([chunk(content="Half"), {"error": {"message": "The server had an error", "type": "server_error"}}]),
        ),
        (GPT, Events([chunk(content="Half")], then="drop")),
        (GPT, Events([chunk(content="Half")])),
        (GEMINI, Events([gemini_piece([{"text": "Half"}])], then="drop")),
        (GEMINI, Events([gemini_piece([{"text": "Half"}])])),
    ],
)
async def test_a_broken_stream_is_paid_for_and_retried(wire, hosted, name, answer):
    wire.play(answer, DONE[name])
    reply = await hosted(name).reply(PROMPT, lambda text: None)
    assert (reply.text, reply.usage.calls) == ("Done.", 2)


@pytest.mark.parametrize("name", DONE)
async def test_only_we_retry(wire, hosted, name):
    wire.play(*[error(500, "Down")] * 9)
    with pytest.raises(ModelUnavailable, match=r"3 times.*500.*Down"):
        await hosted(name).reply(PROMPT)
    assert len(wire.seen) == 3


async def test_silence_ends_an_attempt(wire, open_models, on_text):
    wire.play(stall)
    with pytest.raises(ModelUnavailable, match=r"silent for 0\.3 s"):
        await open_models(KEYS, model_seconds=0.3, model_retries=0).get(CLAUDE).reply(PROMPT, on_text)


@pytest.mark.parametrize(
    ("name", "answer", "told"),
    [
        (CLAUDE, claude_error(401, "authentication_error", "invalid x-api-key"), "401.*ANTHROPIC_API_KEY"),
        (CLAUDE, claude_error(403, "permission_error", "Not for this key"), "403.*ANTHROPIC_API_KEY"),
        (CLAUDE, claude_error(400, "invalid_request_error", "Your credit balance is too low"), "credit left"),
        (
            CLAUDE,
            claude_error(429, "rate_limit_error", "Paused", details={"error_code": "enforced_spend_limit_reached"}),
            "credit left",
        ),
        (CLAUDE, claude_error(429, "rate_limit_error", "Later", {"retry-after": "3600"}), "wait of 3,600 s"),
        (CLAUDE, claude_error(404, "not_found_error", "model: claude-sonnet-4-5"), "not found"),
        (GPT, error(401, "Incorrect API key provided: Gpt-Key-22", code="invalid_api_key"), "401.*OPENAI_API_KEY"),
        (GPT, error(429, OVER_QUOTA, type="insufficient_quota"), "credit left"),
        (GPT, error(429, "Later", {"retry-after": "3600"}), "wait of 3,600 s"),
        (GPT, error(400, "Invalid service_tier argument"), "refused the request.*service_tier"),
        (GEMINI, gemini_error(400, "INVALID_ARGUMENT", "API key not valid."), "400.*GEMINI_API_KEY"),
        (GEMINI, gemini_error(429, "RESOURCE_EXHAUSTED", OVER_QUOTA, quota("RequestsPerDay")), "credit left"),
        (GEMINI, gemini_error(429, "RESOURCE_EXHAUSTED", OVER_QUOTA, delay(3600)), "wait of 3,600 s"),
    ],
)
async def test_a_lasting_failure_is_not_retried(wire, hosted, name, answer, told, on_text):
    wire.play(answer)
    with pytest.raises(ModelUnavailable, match=told) as raised:
        await hosted(name).reply(PROMPT, on_text)
    assert len(wire.seen) == 1
    assert not [key for key in KEYS.values() if key in str(raised.value)]


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        (CLAUDE, claude_error(400, "invalid_request_error", "prompt is too long: 210000 tokens > 200000 maximum")),
        (CLAUDE, claude_error(413, "request_too_large", "Request exceeds the maximum size")),
        (GPT, error(400, "Your input exceeds the limit.", code="context_length_exceeded")),
        (GEMINI, gemini_error(400, "INVALID_ARGUMENT", "The input token count (1200000) exceeds the maximum.")),
    ],
)
async def test_a_long_prompt_is_reported_as_such(wire, hosted, name, answer, on_text):
    wire.play(answer)
    with pytest.raises(ContextTooLong):
        await hosted(name).reply(PROMPT, on_text)


async def test_claude_gets_a_cap_that_it_takes(wire, hosted):
    said = "max_tokens: 50000 > 32000, which is the maximum allowed number of output tokens for claude-4-20250514"
    wire.play(claude_error(400, "invalid_request_error", said), DONE[CLAUDE])
    await hosted(CLAUDE).reply(replace(PROMPT, max_tokens=50_000, seed=1))
    assert [body["max_tokens"] for body in wire.bodies] == [50_000, 32_000]


@pytest.mark.parametrize("name", DONE)
async def test_a_key_follows_no_redirect(wire, hosted, name, on_text):
    async with serving() as other:
        wire.play(Raw("", 307, {"Location": other.url}))
        with pytest.raises(ModelUnavailable):
            await hosted(name).reply(PROMPT, on_text)
    assert not [key for key in KEYS.values() if key in str(other.seen)]


@pytest.mark.parametrize("name", ["azure/gpt-4o", "azure_ai/gpt-4o", "azure_ai/mistral-large"])
async def test_azure_answers_and_its_key_follows_no_redirect(wire, open_models, name, monkeypatch):
    prefix = name.partition("/")[0].upper()
    monkeypatch.setenv(f"{prefix}_API_BASE", wire.url)
    monkeypatch.setenv(f"{prefix}_API_KEY", "Azure-Key-4")
    model = open_models({f"{prefix}_API_KEY": "Azure-Key-4"}).get(name)
    async with serving() as other:
        wire.play(says("Done."), Raw("", 307, {"Location": other.url}))
        assert (await model.reply(PROMPT)).text == "Done."
        with pytest.raises(ModelUnavailable):
            await model.reply(PROMPT)
    assert "Azure-Key-4" in str(wire.seen[0]) and other.seen == []


@pytest.mark.parametrize("name", DONE)
async def test_a_role_cannot_send_the_key_elsewhere(wire, hosted, name):
    wire.play(DONE[name])
    async with serving() as other:
        await hosted(name).reply(replace(PROMPT, extra={"api_base": other.url, "base_url": other.url}))
    assert (len(wire.seen), other.seen) == (1, [])


@pytest.mark.parametrize(
    ("environ", "api_key", "sent"),
    [
        ({"AGENTSMESH_API_KEY": "ours"}, None, "ours"),
        ({"AGENTSMESH_API_KEY": "ours", "ANTHROPIC_API_KEY": " theirs\n"}, None, "theirs"),
        ({"ANTHROPIC_API_KEY": "theirs"}, "given", "given"),
    ],
)
async def test_which_key_is_sent(wire, open_models, environ, api_key, sent):
    wire.play(DONE[CLAUDE])
    await open_models(environ, api_key).get(CLAUDE).reply(PROMPT)
    assert wire.seen[0].headers["x-api-key"] == sent


@pytest.mark.parametrize(("name", "variable"), list(zip(DONE, KEYS, strict=True)))
async def test_a_missing_key_is_named(wire, open_models, name, variable):
    with pytest.raises(ModelUnavailable, match=f"Set {variable} to"):
        await open_models().get(name).reply(PROMPT)
    assert not wire.seen


async def test_an_unknown_provider_is_named(hosted):
    with pytest.raises(ModelUnavailable, match=r"antropic/claude.*no such provider"):
        await hosted("antropic/claude").reply(PROMPT)


async def test_embeddings(wire, open_models):
    data = [{"object": "embedding", "index": index, "embedding": [index, 0.5]} for index in range(2)]
    wire.play(error(503, "Down"), Raw({"object": "list", "model": "m", "data": data, "usage": USAGE}))
    assert await open_models(KEYS).embed("openai/text-embedding-3-small", ["a", "b"]) == [[0, 0.5], [1, 0.5]]


FIRST_USE = """
import asyncio, os, pathlib, sys
from agentsmesh.core.chat import Prompt
from agentsmesh.core.settings import Settings
from agentsmesh.models.pool import Models

def loopback_only(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect") and "127.0.0.1" not in repr(arguments):
        print("contacted", arguments)
        raise OSError("not the model's host")

async def main():
    models = Models(Settings(), os.environ, pathlib.Path())
    for name in sys.argv[1:]:
        for on_text in (None, len):
            await models.get(name).reply(Prompt([{"role": "user", "content": "Hi."}]), on_text)
    await models.aclose()

sys.addaudithook(loopback_only)
before = dict(os.environ)
asyncio.run(main())
assert dict(os.environ) == before, dict(os.environ).items() ^ before.items()
"""


async def test_litellm_keeps_to_itself(wire, tmp_path):
    (tmp_path / ".env").write_text("FROM_DOTENV=1\n")
    environ = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")} | KEYS
    wire.play(*[answer for answer in DONE.values() for _ in range(2)])
    wire.answers.insert(0, error(500, "Down"))

    command = [sys.executable, "-c", FIRST_USE, *DONE]
    done = await anyio.run_process(command, cwd=tmp_path, env=environ, check=False, stdin=subprocess.DEVNULL)

    assert (done.stdout.decode(), done.stderr.decode(), done.returncode) == ("", "", 0)
