"""TypeScript in files and scripts."""

from typing import Any

from computerd.errors import GuestError
from computerd.isolate import typescript
from computerd.isolate.transform import CellSyntaxError
from computerd.isolate.transform.edits import apply


def strip(text: str, path: str) -> dict[str, Any]:
    """{text, shifts}, as js/lib/loader/sources.js takes them. Imports that are only used as types go.

    The message of its SyntaxError ends in " (path:line:column)". Columns count UTF-8 bytes.
    """
    try:
        stripped, shifts = apply(text, typescript.strip(text).edits)
    except CellSyntaxError as error:
        message = f"{error.message} ({path}:{error.line}:{error.column})"
        raise GuestError(message, name="SyntaxError") from None
    return {"text": stripped, "shifts": shifts}
