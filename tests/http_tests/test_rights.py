"""Every method of the schema, found by reflection, against every kind of token."""

import asyncio
import io

import pytest

import computerd
from computerd import ComputerdError, Disconnected, rpc
from computerd.server import rights
from computerd.server.rights import Right


def interfaces(schema=None, route=()):
    """Each that can be reached from the bootstrap capability, with the calls that lead to it."""
    schema = schema or rpc.schema("computer").Computer.schema
    found = {name_of(schema): (schema, route)}
    for method, (field, narrowed) in narrowings(schema).items():
        if name_of(narrowed) != name_of(schema):
            found |= interfaces(narrowed, (*route, (method, field)))
    return found


def narrowings(schema):
    return {
        name: (field.proto.name, field.schema)
        for name, method in schema.methods.items()
        for field in method.result_type.fields_list
        if field.proto.which() == "slot" and field.proto.slot.type.which() == "interface"
    }


def name_of(schema):
    return schema.node.displayName.rpartition(":")[2]


async def codes(client, workspace, *, read_only=False):
    """How each method answers, with its default arguments: the code of its failure, or None."""
    answers = {}
    for interface, (schema, steps) in interfaces().items():
        names = {"workspace": workspace, "repl": "main"}
        route = tuple((method, field, names.get(method)) for method, field in steps)
        if read_only:
            if not route:
                continue
            route = (route[0], ("readOnly", "workspace", None), *route[1:])
        for method in schema.methods.keys() - narrowings(schema).keys():
            try:
                await client._link.call(route, method)
                answers[f"{interface}.{method}"] = None
            except ComputerdError as error:
                answers[f"{interface}.{method}"] = error.code
    return answers


def refused(answers, code):
    return {method for method, answer in answers.items() if answer == code}


ANSWERING = {"Workspace.approve", "Workspace.deny", "Workspace.respond"}
READING = {
    *(f"Workspace.{name}" for name in ("exec", "sessions", "describe", "export", "verify", "history")),
    *("Workspace.calls", "Workspace.pending", "Repl.history", "Repl.variables", "Repl.complete"),
    *("Files.stat", "Files.list", "Files.read", "Files.download"),
}
MANAGING = {
    f"Workspace.{name}"
    for name in ("delete", "import", "grant", "granted", "createToken", "revokeToken", "tokens")
}


def test_every_method_is_classified():
    methods = {
        (f"computer.{name}", each) for name, (schema, _) in interfaces().items() for each in schema.methods
    }
    assert methods == rights.NEEDED.keys()


@pytest.mark.parametrize("held", [Right.READ, Right.WRITE, Right.APPROVE])
def test_a_method_that_is_not_classified_is_denied_to_a_workspaces_token(held):
    with pytest.raises(ComputerdError) as raised:
        rights.require("computer.Workspace", "addedLater", held, read_only=False)
    assert raised.value.code == "denied"


async def test_a_token_can_do_nothing_to_another_workspace_or_the_daemon(served, client, ws):
    await ws.repl().eval("const secret = 7")
    await ws.fs.write_file("secret", b"7")
    before = await ws.history(), await ws.fs.list(), await client.workspaces()
    token = await client.workspace("intruder").create_token(may_approve=True)
    async with served.connect_with(token) as intruder:
        for name in ws.name, "no such workspace", "INTRUDER", "intruder ":
            for read_only in False, True:
                answers = await codes(intruder, name, read_only=read_only)
                assert {"Repl.eval", "Files.read", "Workspace.export"} < answers.keys()
                assert answers.keys() == refused(answers, "denied")
    after = await ws.history(), await ws.fs.list(), await client.workspaces()
    assert after[:2] == before[:2]
    assert {each.name for each in after[2]} - {each.name for each in before[2]} <= {"intruder"}


@pytest.mark.parametrize("may_approve", [False, True])
async def test_in_its_own_workspace_a_token_does_all_but_manage_it(served, ws, may_approve):
    async with served.connect_with(await ws.create_token(may_approve=may_approve)) as tenant:
        answers = await codes(tenant, ws.name)
        assert (await tenant.workspace().describe()).may_approve == may_approve
        assert not (await tenant.workspace().read_only().describe()).may_approve
    daemons = {method for method in answers if method.startswith("Computer.")}
    denied = refused(answers, "denied") - {"Workspace.sh"}  # which has not been granted
    assert denied == daemons | MANAGING | (set() if may_approve else ANSWERING)
    assert not refused(answers, "readOnly")


async def test_whatever_is_read_only_can_only_read(served, client, ws):
    async with served.connect_with(await ws.create_token(read_only=True)) as reader:
        by_token = await codes(reader, ws.name)
    for answers in by_token, await codes(client, ws.name, read_only=True):
        assert answers.keys() - refused(answers, "denied") - refused(answers, "readOnly") == READING


async def test_a_read_only_token_runs_scripts_that_cannot_write(served, ws):
    await ws.fs.write_file("a", b"kept")
    async with served.connect_with(await ws.create_token(read_only=True)) as reader:
        script = 'import fs from "node:fs"; export default () => fs.writeFileSync("a", "changed")'
        assert (await reader.workspace().exec(script)).error.code == "EROFS"
        assert await reader.workspace().fs.read_file("a") == b"kept"


async def test_a_token_replaces_only_the_modules_that_it_provided(served, ws, token, tenant):
    async def who(module):
        return (await tenant.repl().eval(f'await (await import("{module}")).who()')).value

    await ws.provide("ws:mail", {"who": lambda: "the operator"})
    await tenant.provide("ws:own", {"who": lambda: "the tenant"})
    async with served.connect_with(await ws.create_token()) as other, served.connect_with(token) as again:
        for name in "ws:mail", "ws:own":
            with pytest.raises(ComputerdError, match="provided by another client"):
                await other.workspace().provide(name, {"who": lambda: "an impostor"})
        await again.workspace().provide("ws:own", {"who": lambda: "the tenant again"})
        assert [await who("ws:mail"), await who("ws:own")] == ["the operator", "the tenant again"]
        await ws.provide("ws:own", {"who": lambda: "the operator"})
        assert await who("ws:own") == "the operator"


async def test_an_approved_call_never_goes_to_a_token_that_took_its_modules_name(served, ws, token, tenant):
    sent = []

    async def provide(workspace, who):
        await workspace.provide("ws:mail", {"send": lambda: sent.append(who)}, approve=["send"])

    async def ask(session):
        await tenant.repl(session).eval('await require("ws:mail").send()')
        *_, call = await ws.pending()
        return call

    async with served.connect() as away:
        await provide(away.workspace(ws.name), "operator")
        operators = await ask("first")
    while (await ws.describe()).host_modules:
        await asyncio.sleep(0.01)
    await provide(tenant, "tenant")
    with pytest.raises(ComputerdError, match="now provided by another token"):
        await ws.approve(operators.id)
    own = await ask("second")
    assert "provided by the workspace's token" in own.reason
    await ws.approve(own.id)
    await provide(ws, "operator")
    await ws.approve(operators.id)
    assert sent == ["tenant", "operator"]


async def test_a_tenants_host_function_cannot_wait_for_its_own_cell(tenant):
    async def reenter():
        return (await tenant.repl("other").eval("1")).error.kind

    await tenant.provide("ws:loop", {"reenter": reenter})
    assert (await tenant.repl().eval('import { reenter } from "ws:loop"; await reenter()')).value == "busy"


async def test_an_administrators_token_does_what_the_socket_does(served, client, ws):
    await ws.repl().eval("const n = 6")
    token = await client.create_token()
    async with served.connect_with(token) as admin:
        assert (admin.own_workspace, admin.workspace().name) == (None, "default")
        assert (await admin.status()).pid == served.pid
        await admin.workspace(ws.name).export_to(copy := io.BytesIO())
        twin = admin.workspace(f"{ws.name} twin")
        await twin.import_from(io.BytesIO(copy.getvalue()))
        async with served.connect_with(await twin.create_token()) as tenant:
            assert (await tenant.workspace().repl().eval("n * 7")).value == 42
        await twin.delete()
        await admin.revoke_token(token)
        with pytest.raises((ComputerdError, Disconnected), match="revoked"):
            await admin.workspaces()


@pytest.mark.parametrize("ending", ["revoked", "expired", "deleted"])
async def test_the_end_of_a_token_ends_its_connections_and_modules(served, ws, ending):
    token = await ws.create_token(expires_in=0.5 if ending == "expired" else None)
    started = asyncio.Event()

    async def hang():
        started.set()
        await asyncio.Future()

    async with served.connect_with(token) as client:
        await client.workspace().provide("ws:slow", {"hang": hang})
        cell = asyncio.create_task(client.workspace().repl().eval('await (await import("ws:slow")).hang()'))
        await started.wait()
        if ending != "expired":
            await (ws.delete() if ending == "deleted" else ws.revoke_token(token))
        with pytest.raises(Disconnected, match=ending):
            await cell
        with pytest.raises(Disconnected, match=ending):
            await client.workspace().sessions()
    assert not (await ws.describe()).host_modules
    with pytest.raises(ComputerdError, match="wrong, has expired or has been revoked") as raised:
        computerd.connect_blocking(served.url, token=token)
    assert raised.value.code == "denied" and token not in str(raised.value)
