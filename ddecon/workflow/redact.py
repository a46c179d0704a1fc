"""Keeps credentials out of messages, run.json and reports."""

import os
import re

_PASSWORD = re.compile(r"(?<=://)(?:[^\s/:]+:(?!\d+/)\S*|[^\s/]*)@")
_QUERY = re.compile(r"(://[^\s?]*\?)[^\s'\"]+")
_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


def redacted(text: str) -> str:
    """The text without the passwords and signatures of URLs, or this process's storage keys."""
    text = _QUERY.sub(r"\1***", _PASSWORD.sub("***@", text))
    for name in _VARIABLES:
        # Shorter values are placeholders, and could be any word of the text.
        secret = os.environ.get(name, "")
        if len(secret) >= 12:
            text = text.replace(secret, "***")
    return text
