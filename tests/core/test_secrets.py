import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentsmesh.core.secrets import MARK, Redactor

RANDOM = "q8Zr4Tn1Lm7Vb3Xc9Kd2Hs6Wf0Jp5Ya8Ue4G"
SHAPED = [
    ("{}", "ghp_" + RANDOM),
    ("key\n{}", "sk-ant-" + RANDOM),
    ("id={}", "AKIA" + "Q7RT4MN2ZX9BV3KL"),
    ("Authorization: Bearer {}", RANDOM),
    ("postgresql://app:{}@db/shop", "hunter22"),
    ('API_KEY = "{}"', RANDOM),
    ("the password is {}", RANDOM),
    ("-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----", RANDOM * 3),
]


@pytest.mark.parametrize(("frame", "secret"), SHAPED)
def test_credential_shaped_text_is_redacted_once_and_can_be_put_back(frame, secret):
    redactor, text = Redactor(), frame.format(secret)
    redacted = redactor.text(text)
    assert secret not in redacted and MARK in redacted
    assert redactor.text(redacted) == redacted
    assert redactor.restore(redacted + "\nmore", text) == text + "\nmore"


@pytest.mark.parametrize(
    "code",
    [
        "token = tokenizer.next_significant_token2()",
        "secret = load_secret_from_vault_v2",
        "password: str | None = None",
        f'"nextPageToken": "{RANDOM}", "next_token": "{RANDOM}"',
        "task-list-rendering-for-2024-and-later",
        "https://${USER}:${PASSWORD}@example.org",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b",
    ],
)
def test_ordinary_code_is_left_alone(code):
    assert Redactor().text(code) == code


def test_the_environment_tells_which_values_are_secret():
    redactor = Redactor.of_environment(
        {"MY_API_KEY": "Opaque-Value-1", "HOME": "/home/someone", "PGPASSWORD": "postgres"}
    )
    assert redactor.data({"a": ["Opaque-Value-1 /home/someone postgres"]})["a"][0].endswith("] /home/someone postgres")


def test_a_text_that_was_clean_is_redacted_once_it_is_known_for_a_secret():
    redactor = Redactor()
    assert redactor.text("say open-sesame") == "say open-sesame"
    redactor.learn(["open-sesame"])
    assert all("open-sesame" not in redactor.text("say open-sesame") for _ in range(2))


def test_a_key_that_names_a_secret_makes_one_of_its_value():
    redacted = Redactor().data({"headers": {"X-Api-Key": RANDOM}, "key": "order-7", "id": RANDOM})
    assert redacted["headers"]["X-Api-Key"].startswith(MARK) and (redacted["key"], redacted["id"]) == (
        "order-7",
        RANDOM,
    )
    assert Redactor().data(redacted) == redacted


def test_a_placeholder_from_elsewhere_cannot_be_restored():
    assert Redactor().restore(Redactor().text("ghp_" + RANDOM), "no secret here") is None


@given(st.text(), st.text())
def test_a_known_secret_survives_in_no_text(before, after):
    assert "s3cr3t-v4lue" not in Redactor(["s3cr3t-v4lue"]).text(f"{before}s3cr3t-v4lue{after}")
