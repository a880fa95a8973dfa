"""Asking the person behind a client whether a call may be made, in either era of the protocol.

A verdict comes only from the protocol's own fields, which the client fills in. No tool's arguments reach it.
"""

from dataclasses import dataclass
from typing import Any, Literal

import msgspec
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError, NoBackChannelError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

MAX_ROUNDS = 8  # the SDKs give up on a request after 10
MAX_QUESTIONS = 20  # in one round
Verdict = Literal["accept", "decline", "cancel"]
_NO_FIELDS: dict[str, Any] = {"type": "object", "properties": {}}


class Round(msgspec.Struct):
    """What a client hands back with its answers. Forging it gains nothing: the daemon checks each answer."""

    session: str
    calls: list[str]
    number: int


@dataclass
class AskAndRetry(Exception):
    """From the 2026-07-28 revision on, a question is a result, and the client repeats its request."""

    result: types.InputRequiredResult


class Person:
    def __init__(self, request: ServerRequestContext[Any], params: types.CallToolRequestParams) -> None:
        self._request = request
        self._responses = params.input_responses or {}
        self._is_modern = request.protocol_version in MODERN_PROTOCOL_VERSIONS
        try:
            state = params.request_state
            self.round = None if state is None else msgspec.json.decode(state, type=Round)
        except msgspec.DecodeError:
            raise MCPError(types.INVALID_PARAMS, "The requestState is not one of this server's") from None

    @property
    def can_be_asked(self) -> bool:
        capabilities = self._request.session.client_capabilities
        forms = capabilities and capabilities.elicitation
        if not forms or (forms.form is None and forms.url is not None):
            return False
        if self._is_modern:
            return not self.round or self.round.number < MAX_ROUNDS
        return self._request.session.can_send_request

    def verdicts(self) -> dict[str, Verdict]:
        """Those that came with a repeated request, by the id of the call."""
        responses = {id: self._responses.get(id) for id in (self.round.calls if self.round else ())}
        return {
            id: each.action if isinstance(each, types.ElicitResult) else "cancel"
            for id, each in responses.items()
        }

    async def ask(self, session: str, questions: dict[str, str]) -> dict[str, Verdict]:
        """At least the first question is asked. Each is under the id of its call."""
        if self._is_modern:
            raise AskAndRetry(self._as_result(session, dict(list(questions.items())[:MAX_QUESTIONS])))
        id, question = next(iter(questions.items()))
        try:
            answer = await self._request.session.elicit_form(question, _NO_FIELDS, self._request.request_id)
        except (MCPError, NoBackChannelError, ValueError):  # no answer is no verdict
            return {id: "cancel"}
        return {id: answer.action}

    def _as_result(self, session: str, questions: dict[str, str]) -> types.InputRequiredResult:
        asked = Round(session, list(questions), self.round.number + 1 if self.round else 1)
        return types.InputRequiredResult(
            input_requests={
                id: types.ElicitRequest(
                    params=types.ElicitRequestFormParams(message=question, requested_schema=_NO_FIELDS)
                )
                for id, question in questions.items()
            },
            request_state=msgspec.json.encode(asked).decode(),
        )
