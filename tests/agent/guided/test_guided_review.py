import pytest

from agentsmesh import Role

RIGHT = '''\
def total(prices):
    """Add up the prices.{examples}"""
    result = 0
    for price in prices:
        result += price
    return result
'''
DOCUMENTED, BARE = RIGHT.format(examples="\n    >>> total([2, 3])\n    5\n    "), RIGHT.format(examples="")
MISTAKE = {"Is this change fine": {"answer": "mistake"}}


def wrong(code):
    return code.replace("result += price", "result = price")


async def review(guided, repo, before, after, replies, path="src/shop/money.py", **settings):
    repo.commit({"src/shop/__init__.py": "", path: before})
    repo.write({path: after})
    async with guided(replies, **settings) as (team, model):
        return await team.review(), model


async def test_a_documented_example_becomes_a_proof(guided, repo):
    result, model = await review(guided, repo, DOCUMENTED, wrong(DOCUMENTED), {})
    [finding] = result.findings
    assert (result.verdict, finding.evidence, finding.line) == ("changes_requested", "reproduced", 8)
    assert finding.claim.startswith("total([2, 3]) returns 3, but should return 5") and not model.prompts


async def test_a_check_that_the_model_writes_blind_becomes_a_proof(guided, repo):
    checks = "```python\nassert total([1, 1]) == 7\nassert total([4, 5]) == 9\nassert total([4,"
    result, model = await review(guided, repo, BARE, wrong(BARE), {"asserts": checks})
    [finding] = result.findings
    assert finding.evidence == "reproduced" and "total([4, 5]) == 9" in finding.proof
    assert not model.asked("result")


async def test_a_call_that_no_longer_returns_is_a_finding(guided, repo):
    crashing = BARE.replace("in prices", "in len(prices)")
    result, _ = await review(guided, repo, BARE, crashing, {"asserts": "assert total([1]) == 1"})
    assert [(finding.evidence, "TypeError" in finding.claim) for finding in result.findings] == [("reproduced", True)]


async def test_a_guess_that_pins_the_old_bug_is_shown_and_does_not_block_its_fix(guided, repo):
    result, _ = await review(guided, repo, wrong(DOCUMENTED), DOCUMENTED, {"asserts": "assert total([4, 5]) == 5"})
    [finding] = result.findings
    assert (result.verdict, finding.severity) == ("approved", "minor")
    assert finding.claim.startswith("total([4, 5]) returned 5, as the model expects, and now returns 9.")


async def test_new_validation_is_no_defect(guided, repo):
    strict = BARE.replace("        result +=", "        if price < 0:\n            raise ValueError\n        result +=")
    checks = "assert total([-4]) == -4\nassert total([4]) == 4"
    assert (await review(guided, repo, BARE, strict, {"asserts": checks}))[0].verdict == "approved"


async def test_an_opinion_without_a_proof_is_shown_but_does_not_block(guided, repo):
    replies = {**MISTAKE, "Quote the mistake": {"quote": "result = price", "claim": "It keeps only the last."}}
    result, model = await review(guided, repo, DOCUMENTED, wrong(DOCUMENTED), replies, no_exec=True)
    assert [(finding.severity, finding.line) for finding in result.findings] == [("minor", 8)]
    assert model.asked("Quote")[0].schema["properties"]["quote"]["enum"] == ["result = price", "result += price"]


async def test_a_command_that_the_model_writes_is_a_proof_in_any_language(guided, repo):
    doubt = {"Quote the mistake": {"quote": "exit 3", "claim": "It fails."}, "shell command": "```sh\nsh greet.sh\n```"}
    result, _ = await review(guided, repo, "echo hi\n", "exit 3\n", MISTAKE | doubt, "greet.sh")
    assert [(finding.evidence, finding.proof) for finding in result.findings] == [("reproduced", "sh greet.sh")]


@pytest.mark.parametrize(("second", "verdict"), [("uphold", "changes_requested"), ("dismiss", "approved")])
async def test_an_unproven_objection_stands_only_if_upheld_both_ways(guided, repo, second, verdict):
    replies = {
        "if the objection is right": {"decision": "uphold", "reason": "It fails."},
        "if the objection is wrong": {"decision": second, "reason": "So I think."},
        "Quote the mistake": {"quote": "exit 3", "claim": "It fails."},
        "shell command": "sh greet.sh",
    }
    result, _ = await review(guided, repo, "exit 2\n", "exit 3\n", replies | MISTAKE, "greet.sh")
    assert (result.verdict, [ruling.decision for ruling in result.rulings]) == (verdict, [second])


async def test_a_critic_quotes_a_sentence_of_the_text(guided, repo):
    repo.commit({"notes.yaml": "steps: [{id: a, role: writer, task: Write., critics: [editor], rounds: 2}]"})
    replies = {
        "serious mistake": [{"answer": "mistake"}, {"answer": "fine"}],
        "Quote the mistake": {"quote": "Pigs fly.", "claim": "They do not."},
        "Write.": ["Birds fly. Pigs fly.", "Birds fly."],
    }
    roles = [Role(name=name, prompt="Work.", tools=[]) for name in ("writer", "editor")]
    async with guided(replies, *roles) as (team, model):
        assert (await team.run(repo.path / "notes.yaml")).output == "Birds fly."
    assert model.asked("Quote the mistake")[0].schema["properties"]["quote"]["enum"] == ["Birds fly.", "Pigs fly."]
