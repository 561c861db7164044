"""The one value that leads a client or an invoker to a scheduler with TLS.

Version 1 is `testbed1-` and then, in URL-safe base64: the anchor's SHA-256 digest, the text
`HOST:PORT SECRET`, and a CRC-32 of both, which tells a bad copy from another scheduler's token.
"""

import re
import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from dataclasses import dataclass, field
from typing import Self

from testbed.util.errors import BadInputError

VERSION = 1
TOKEN_PATTERN = re.compile(r"testbed(?P<version>\d{1,4})-(?P<body>.*)")
# A real token is longer than this, so a secret that merely begins like one does not match.
WHOLE_TOKEN_PATTERN = re.compile(r"testbed\d{1,4}-[\w-]{60,}")
# What a terminal, a mail or a chat adds to a token that is copied from it.
PASTED_WITH = re.compile(r"[\s\\'\"`\u2018\u2019\u201c\u201d\u200b]")
DIGEST_BYTES = 32
CHECKSUM_BYTES = 4


@dataclass(frozen=True)
class JoinToken:
    address: str  # HOST:PORT of the API
    secret: str = field(repr=False)
    fingerprint: str  # the anchor's SHA-256 digest, in hex

    @classmethod
    def parse(cls, text: str, source: str) -> Self:
        """An error names the `source`, and never shows the text, which may hold the secret."""
        _, _, text = text.rpartition("TESTBED_JOIN=")
        match = TOKEN_PATTERN.fullmatch(PASTED_WITH.sub("", text))
        if match is None:
            raise BadInputError(
                f"{source} is not a join token, which begins with testbed{VERSION}-; "
                "`testbed scheduler --tls` prints one"
            )
        if int(match["version"]) != VERSION:
            raise BadInputError(
                f"{source} is a join token of version {match['version']}, and this release reads "
                f"version {VERSION}; use the same release of testbed as the scheduler"
            )
        try:
            data = urlsafe_b64decode(match["body"] + "==")
            content = data[:-CHECKSUM_BYTES]
            if data[-CHECKSUM_BYTES:] != _checksum(content):
                raise ValueError
            address, secret = content[DIGEST_BYTES:].decode().split(" ")
        except ValueError:
            raise BadInputError(
                f"{source} is cut short or mistyped; copy the whole join token again"
            ) from None
        return cls(address, secret, content[:DIGEST_BYTES].hex())

    def encode(self) -> str:
        content = bytes.fromhex(self.fingerprint) + f"{self.address} {self.secret}".encode()
        body = urlsafe_b64encode(content + _checksum(content)).decode().rstrip("=")
        return f"testbed{VERSION}-{body}"


def check_is_no_join_token(text: str, source: str, right_place: str = "TESTBED_JOIN") -> None:
    """In the place of a URL or a secret, a join token would be shown, or sent unverified."""
    if WHOLE_TOKEN_PATTERN.search(text):
        raise BadInputError(f"{source} holds a join token, which belongs in {right_place}")


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(CHECKSUM_BYTES)
