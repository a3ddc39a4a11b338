"""The scripted model. Given the goal "STEPS LATENCY_S", it calls the tool at each step but the last."""

import asyncio
import json
import socket
import time

from aiohttp import web
from pydantic_core import from_json

arrivals = []


async def complete(request):
    arrivals.append(time.time())
    messages = from_json(await request.read())["messages"]
    goal = next(message["content"] for message in messages if message["role"] == "user")
    steps, latency_s = (goal if isinstance(goal, str) else goal[0]["text"]).split()[:2]
    last = next((message for message in reversed(messages) if message["role"] == "tool"), None)
    step = int(last["tool_call_id"].removeprefix("call_")) + 1 if last else 1
    message = {"role": "assistant", "content": "Done."}
    if step < int(steps):
        key = str(len(arrivals))  # no two results are the same, so that no cache flatters a framework
        function = {"name": "lookup", "arguments": json.dumps({"key": key})}
        message |= {"content": None, "tool_calls": [{"id": f"call_{step}", "type": "function", "function": function}]}
    await asyncio.sleep(float(latency_s))
    choice = {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    head = {"id": f"reply{len(arrivals)}", "object": "chat.completion", "created": 0, "model": "scripted"}
    return web.json_response({**head, "choices": [choice], "usage": usage})


async def tally(request):
    """Tell how many requests came since the last tally, and when the first one did."""
    answer = {"requests": len(arrivals), "first": min(arrivals, default=None)}
    arrivals.clear()
    return web.json_response(answer)


if __name__ == "__main__":
    app = web.Application(client_max_size=2**26)
    app.add_routes([web.post("/v1/chat/completions", complete), web.get("/tally", tally)])
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None, backlog=1024)
