import json
from contextlib import asynccontextmanager

import pytest

from agentsmesh import Reply, Team


class SmallModel:
    """Gives each reply in turn to the questions that hold its key. A question that no key fits gets a shrug.

    Asked to go on from inside a function, it writes what `after` has for the last line that it is shown.
    """

    def __init__(self, replies, after):
        self.after, self.shown = after, []
        self.replies = {key: list(given) if isinstance(given, list) else [given] for key, given in replies.items()}
        self.prompts = []

    async def reply(self, prompt, on_text=None):
        assert not prompt.tools
        if "def " in prompt.prefill and prompt.max_tokens < 100:
            above = prompt.prefill.rpartition("\n")[0]
            self.shown.append(above)
            said = self.after.get(above.rpartition("\n")[2].strip(), "")
            return Reply(f"{above}\n{said}", cut_off=True)
        self.prompts.append(prompt)
        left = next((left for key, left in self.replies.items() if key in prompt.messages[-1]["content"]), ["Hm."])
        said = left.pop(0) if len(left) > 1 else left[0]
        if isinstance(said, Exception):
            raise said
        return said if isinstance(said, Reply) else Reply(json.dumps(said) if isinstance(said, dict) else said)

    def asked(self, words):
        return [prompt for prompt in self.prompts if words in prompt.messages[-1]["content"]]


@pytest.fixture
def guided(repo):
    """`async with guided(replies) as (team, model)` is a real team on `repo`, with a scripted local model."""

    @asynccontextmanager
    async def open_team(replies, *roles, after=None, **settings):
        model = SmallModel(replies, after or {})
        settings = {"model": "local/small", "sandbox": "none", **settings}
        async with Team(roles, models={settings["model"]: model}, repo=repo.path, **settings) as team:
            yield team, model

    return open_team
