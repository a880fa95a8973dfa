"""A command as it is asked for, and by whom."""

import json
import shlex
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec

from computerd import fairness
from computerd.calls import checked
from computerd.calls.journal import AttemptJournal
from computerd.config import Limits
from computerd.errors import ComputerdError, GuestError
from computerd.protocol import records, values
from computerd.store.files.paths import CWD

if TYPE_CHECKING:
    from computerd.calls.grants import Grants

MODULE, FUNCTION = "ws:container", "exec"
EXEC = f"{MODULE}#{FUNCTION}"
USAGE = "Call it as exec(command, { cwd, env, stdin, timeoutMs })"
MAX_WORD_BYTES = 128 * 1024 - 1  # Linux's, for one argument or variable
MAX_WORDS_BYTES = 1 << 20  # half of Linux's usual limit for all of them
MAX_VARIABLES = 2000  # bubblewrap takes 9,000 arguments
OnOutput = Callable[[str, bytes], Coroutine[Any, Any, None]]  # gets "stdout" or "stderr", and a piece of it


class Options(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    cwd: str | None = None
    env: dict[str, str | int | float | bool | None] | None = None
    stdin: Any = None
    timeout_ms: Annotated[float, msgspec.Meta(gt=0)] | None = None
    encoding: Literal["utf8", "utf-8", "buffer"] | None = None


class Command(msgspec.Struct):
    words: str | list[str]  # for bash, or a program and its arguments
    cwd: str
    env: dict[str, str]
    stdin: bytes
    timeout_ms: float | None
    wants_bytes: bool


@dataclass(frozen=True, slots=True)
class Context:
    grants: "Grants"
    limits: Limits
    journal: AttemptJournal
    seq: int  # of the call
    on_output: OnOutput | None = None
    answers_when_killed: bool = False  # a cancelled command then gives a result, with its output so far


def require_grant(grants: "Grants") -> None:
    if not grants.container:
        section = f"[workspaces.{json.dumps(grants.workspace, ensure_ascii=False)}]"
        raise GuestError(
            "This workspace may not run commands. Its operator can grant that with "
            f"`computerd grant -w {shlex.quote(grants.workspace)} --container`, "
            f"or with `container = true` under {section} in computerd's configuration.",
            code="ERR_CONTAINER_DENIED",
        )


async def check(source: str, options: bytes, limit: int) -> tuple[checked.CheckedCall, Command]:
    """A client's command and its packed options, as a call of `exec`. Raises ComputerdError."""
    return await fairness.run(len(source) + len(options), _check, source, options, limit)


def _check(source: str, options: bytes, limit: int) -> tuple[checked.CheckedCall, Command]:
    packed = values.pack([source, values.unpack(options)])
    [call] = checked.check_calls([records.Call(0, EXEC, packed)], limit)
    try:
        if not isinstance(call, checked.CheckedCall):
            raise call or AssertionError
        return call, parse(call.args)
    except GuestError as error:
        raise ComputerdError("invalid", error.message) from None


def parse(args: list[Any]) -> Command:
    """The arguments of `exec`. Raises GuestError."""
    try:
        return _parse(*args)
    except (ValueError, TypeError) as error:
        why = "it takes a command, and perhaps options" if isinstance(error, TypeError) else error
        raise GuestError(f"{EXEC}: {why}. {USAGE}", name="TypeError", code="ERR_INVALID_ARG_TYPE") from None


def _parse(words: Any, given: Any = None) -> Command:
    options = msgspec.convert({} if given is None else given, Options)
    if not (isinstance(words, str) or (type(words) is list and {type(each) for each in words} == {str})):
        raise ValueError("the command must be a string, or an array of a program and its arguments")
    stdin = b"" if options.stdin is None else options.stdin
    if not isinstance(stdin, str | bytes):
        raise ValueError("stdin must be a string or bytes")
    given_env = (options.env or {}).items()
    env = {records.well_formed(name): _as_text(value) for name, value in given_env if value is not None}
    if any(not name or "=" in name for name in env):
        raise ValueError('the name of a variable cannot be empty, or hold "="')
    cwd = records.well_formed(options.cwd or CWD)
    words = records.well_formed(words) if isinstance(words, str) else list(map(records.well_formed, words))
    passed = [cwd, *(f"{name}={value}" for name, value in env.items())]
    if any("\0" in each for each in (*passed, *([words] if isinstance(words, str) else words))):
        raise ValueError("a null character can only be passed in stdin")
    sizes = [len(each.encode()) for each in (*passed, *(() if isinstance(words, str) else words))]
    if max(sizes) > MAX_WORD_BYTES or sum(sizes) > MAX_WORDS_BYTES or len(sizes) > MAX_VARIABLES:
        limit = f"{MAX_VARIABLES} arguments and variables of 128 KiB each and 1 MiB together"
        raise ValueError(f"a command may have {limit}: pass more in stdin or a file")
    return Command(
        words,
        cwd if cwd.startswith("/") else f"{CWD}/{cwd}",
        env,
        records.well_formed(stdin).encode() if isinstance(stdin, str) else stdin,
        options.timeout_ms,
        options.encoding == "buffer",
    )


def _as_text(value: str | float | bool) -> str:
    return str(value).lower() if isinstance(value, bool) else records.well_formed(str(value))
