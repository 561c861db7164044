"""A join token as people copy it, and how it combines with the other variables."""

from unittest.mock import patch

import pytest

from testbed.api.endpoint import Endpoint
from testbed.api.tls.join_token import JoinToken
from testbed.sdk import Testbed
from testbed.util.errors import BadInputError

TOKEN = JoinToken("lab.example:8640", "s3cret", "ab" * 32)
# Users keep their tokens, so this text must go on being read.
TEXT = "testbed1-q6urq6urq6urq6urq6urq6urq6urq6urq6urq6urq6tsYWIuZXhhbXBsZTo4NjQwIHMzY3JldIK2MG0"


def test_version_1_is_written_and_read():
    assert TOKEN.encode() == TEXT
    assert JoinToken.parse(TEXT, "it") == TOKEN


@pytest.mark.parametrize(
    "pasted",
    [
        f'"{TEXT}"',
        f"\u2018{TEXT}\u2019",
        f"`{TEXT}`\r\n",
        f"{TEXT[:40]}\n  {TEXT[40:]}",
        f"{TEXT[:40]}\\\n{TEXT[40:]}",
        f"export TESTBED_JOIN='{TEXT}'",
    ],
)
def test_a_pasted_token_reads_like_a_clean_one(pasted):
    assert JoinToken.parse(pasted, "it") == TOKEN


def test_every_cut_and_every_wrong_character_is_noticed():
    positions = range(len("testbed1-"), len(TEXT) - 1)
    cut = [TEXT[:position] for position in positions]
    mistyped = [
        TEXT[:position] + wrong + TEXT[position + 1 :]
        for position in positions
        for wrong in ("x", "é", "")
        if TEXT[position] != wrong
    ]
    for text in cut + mistyped:
        with pytest.raises(BadInputError, match=r"^--join is cut short or mistyped; copy"):
            JoinToken.parse(text, "--join")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "not a join token"), ("0a1b" * 16, "not a join token"), ("testbed2-abc", "version 2")],
)
def test_another_kind_of_text_is_refused(text, cause):
    with pytest.raises(BadInputError, match=cause):
        JoinToken.parse(text, "it")


def test_the_token_alone_names_a_testbed(monkeypatch, tmp_path):
    (tmp_path / "join-token").write_text(f"{TEXT}\n")
    monkeypatch.setenv("TESTBED_JOIN_FILE", str(tmp_path / "join-token"))
    monkeypatch.setenv("TESTBED_TOKEN", "of-an-earlier-testbed")
    endpoint = Endpoint.from_environment()
    assert endpoint == Endpoint("https://lab.example:8640", "s3cret", TOKEN.fingerprint)
    assert endpoint.variables()["TESTBED_JOIN"] == TEXT
    assert "s3cret" not in repr(endpoint)
    (tmp_path / "join-token").write_text("")
    with pytest.raises(BadInputError, match="TESTBED_JOIN_FILE is not a join token"):
        Endpoint.from_environment()


def test_a_url_may_lead_another_way_but_not_around_tls(monkeypatch):
    monkeypatch.setenv("TESTBED_JOIN", TEXT)
    monkeypatch.setenv("TESTBED_URL", "https://localhost:1")
    expected = Endpoint("https://localhost:1", "s3cret", TOKEN.fingerprint)
    assert Endpoint.from_environment() == expected
    monkeypatch.setenv("TESTBED_URL", "http://localhost:1")
    with pytest.raises(BadInputError, match="has no TLS"):
        Endpoint.from_environment()


@pytest.mark.parametrize("variable", ["TESTBED_URL", "TESTBED_TOKEN"])
def test_a_token_in_the_wrong_place_is_neither_shown_nor_sent(monkeypatch, variable):
    monkeypatch.setenv("TESTBED_URL", "http://localhost:1")
    monkeypatch.setenv(variable, TEXT)
    with pytest.raises(BadInputError, match=f"^{variable} holds a join token, .* TESTBED_JOIN$"):
        Endpoint.from_environment()
    with pytest.raises(BadInputError, match=r"belongs in `join`$"):
        Testbed.connect(TEXT)


def test_a_token_without_a_url_replaces_the_environments(monkeypatch):
    monkeypatch.setenv("TESTBED_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("TESTBED_TOKEN", "stale")
    with patch("testbed.sdk.Client.of") as client_of:
        Testbed.connect(token="fresh")
    [endpoint] = client_of.call_args.args
    assert (endpoint.url, endpoint.token) == ("http://127.0.0.1:1", "fresh")
