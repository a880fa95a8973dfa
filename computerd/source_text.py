"""Code, JSON and configuration are UTF-8. UTF-16, which Windows tools often save, is refused by name."""

import json


def encoding_problem(data: bytes) -> str | None:
    """What to say after the file's name, if it is in one of the wide encodings."""
    encoding = json.detect_encoding(data)
    if encoding.startswith("utf-8"):
        return None
    return f"is encoded as {encoding.upper()[:6]}. Save it as UTF-8"
