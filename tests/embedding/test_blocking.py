import asyncio
import gc
import inspect
import io
import signal
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

import computerd
from computerd.client import blocking

FOR_EVER = 'console.log("running"); await new Promise((resolve) => setTimeout(resolve, 1e6))'


@pytest.fixture
def connected(daemon):
    with computerd.connect_blocking(daemon.socket) as client:
        yield client


@pytest.fixture
def workspace(connected):
    return connected.workspace(uuid.uuid4().hex)


def program(source, *args):
    command = [sys.executable, "-c", f"import computerd, os, sys\n{source}", *args]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_it_has_all_that_the_asynchronous_client_has(connected, workspace):
    def parameters(method):
        return [
            (each.name, each.kind, each.default) for each in inspect.signature(method).parameters.values()
        ]

    for wrapper in connected, workspace, workspace.repl(), workspace.fs:
        for name in dir(wrapper._inner):
            if not name.startswith("_"):
                ours = getattr(wrapper, name)
                if callable(ours):
                    assert parameters(ours) == parameters(getattr(wrapper._inner, name)), name
                    assert not inspect.iscoroutinefunction(ours)


def test_sessions_and_files(workspace):
    repl = workspace.repl()
    assert repl.eval("const n = 6; n * 7").value == 42
    assert repl.eval("n.n.n").error.kind == "exception"
    branch = repl.fork("branch")
    assert (type(branch), branch.name, branch.eval("n").value) == (blocking.Repl, "branch", 6)
    assert workspace.exec("export default (input) => input.a", {"a": 1}).value == 1

    workspace.fs.upload("d/a", io.BytesIO(b"text"), parents=True)
    assert [entry.path for entry in workspace.fs.walk()] == ["d", "d/a"]
    assert workspace.read_only().fs.read_file("d/a") == b"text"
    with pytest.raises(computerd.ComputerdError) as refusal:
        workspace.read_only().fs.remove("d/a")
    assert refusal.value.code == "readOnly"
    with pytest.raises(TypeError):
        repl.eval("1", no_such_option=1)


def test_many_threads_share_it_while_the_collector_runs(workspace):
    workspace.provide("ws:tools", {"same": lambda value: value})

    def work(number):
        repl = workspace.repl(f"s{number % 2}")
        source = f'import {{ same }} from "ws:tools"; console.log(1); await same({number})'
        with pytest.raises(computerd.ComputerdError):
            workspace.fs.read_file("absent")
        result = repl.eval(source, on_log=lambda _: gc.collect(1))
        return result.value

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(80))) == list(range(80))


async def test_it_works_on_a_thread_whose_loop_has_a_connection(daemon, ws, js):
    await js("const n = 1")
    with computerd.connect_blocking(daemon.socket) as other:
        assert other.workspace(ws.name).repl().eval("n + 1").value == 2
    gc.collect()
    assert await js("n + 2") == 3


def test_callbacks_run_on_the_calling_thread_and_may_use_the_client(workspace):
    repl, seen = workspace.repl(), []

    def on_log(entry):
        seen.append((entry.text, threading.current_thread()))
        repl.cancel()

    assert repl.eval(FOR_EVER, on_log=on_log).error.kind == "cancelled"
    assert seen == [("running", threading.current_thread())]


def test_an_exception_in_a_callback_cancels_the_cell(workspace):
    repl = workspace.repl()
    with pytest.raises(ZeroDivisionError):
        repl.eval(FOR_EVER, on_log=lambda _: 1 / 0)
    assert repl.eval("1").execution_count == 1
    assert repl.history()[0].result.error.kind == "cancelled"


def test_host_functions_that_call_back_never_hang(connected, workspace):
    async def on_the_loop():
        await asyncio.sleep(0)
        workspace.sessions()

    functions = {
        "read": lambda: workspace.fs.read_file("note").decode(),
        "elsewhere": lambda: connected.workspace(f"{workspace.name}-2").repl().eval("6 * 7").value,
        "here": lambda: workspace.repl("other").eval("1").error.kind,
        "onTheLoop": on_the_loop,
    }
    workspace.provide("ws:back", functions)
    workspace.fs.write_file("note", "hello")
    result = workspace.repl().eval("""
        import back from "ws:back";
        [await back.read(), await back.elsewhere(), await back.here(), await back.onTheLoop().catch(String)]
    """)
    assert result.value[:3] == ["hello", 42, "busy"]
    assert "make it a `def`" in result.value[3]


def test_closing_ends_the_calls_of_other_threads_but_not_their_cells(daemon, connected, workspace):
    running = threading.Event()
    source = """console.log("running");
        while (!require("fs").existsSync("go")) await new Promise((resolve) => setTimeout(resolve, 5));
        'done'"""
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(workspace.repl().eval, source, request_id="r", on_log=lambda _: running.set())
        running.wait()
        assert not connected.closed
        connected.close()
        assert isinstance(call.exception(), computerd.Disconnected)
    assert connected.closed
    with pytest.raises(computerd.Disconnected):
        workspace.sessions()
    with computerd.connect_blocking(daemon.socket) as again:
        same = again.workspace(workspace.name)
        same.fs.write_file("go", "")
        assert same.repl().eval("1").execution_count == 2
        retried = same.repl().eval(source, request_id="r")
        assert (retried.value, retried.execution_count) == ("done", 1)


def test_a_daemon_that_is_absent_or_dies(start_daemon, tmp_path):
    threads = threading.active_count()
    with pytest.raises(computerd.Disconnected):
        computerd.connect_blocking(tmp_path / "absent")
    daemon = start_daemon()
    with computerd.connect_blocking(daemon.socket) as client:
        with pytest.raises(computerd.Disconnected):
            client.workspace().repl().eval(FOR_EVER, on_log=lambda _: daemon.kill())
        assert client.closed
    assert threading.active_count() <= threads


def test_ctrl_c_cancels_the_cell_even_as_it_ends_the_program(daemon, workspace):
    source = f"""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
with computerd.connect_blocking(sys.argv[1]) as client:
    repl = client.workspace(sys.argv[2]).repl()
    repl.eval({FOR_EVER!r}, on_log=lambda entry: print(entry.text, flush=True))
"""
    with program(source, daemon.socket, workspace.name) as child:
        assert child.stdout.readline() == "running\n"
        child.send_signal(signal.SIGINT)
        assert child.stderr.read().endswith("KeyboardInterrupt\n")
    assert child.returncode == -signal.SIGINT
    assert workspace.repl().eval("1").error is None
    assert workspace.repl().history()[0].result.error.kind == "cancelled"


def test_a_program_may_fork_and_may_exit_without_closing(daemon):
    source = """
client = computerd.connect_blocking(sys.argv[1])
client.status()
if os.fork() == 0:
    os._exit(7 if client.closed else 1)
print(os.waitstatus_to_exitcode(os.wait()[1]), client.status().pid)
"""
    with program(f"import warnings; warnings.simplefilter('ignore')\n{source}", daemon.socket) as child:
        assert child.communicate() == (f"7 {daemon.pid}\n", "")
    assert child.returncode == 0


async def test_cancelling_a_task_cancels_its_cell_even_as_it_disconnects(daemon, ws, repl):
    running = asyncio.Event()

    async def visit():
        async with daemon.connect() as client:
            await client.workspace(ws.name).repl().eval(FOR_EVER, on_log=lambda _: running.set())

    task = asyncio.create_task(visit())
    await running.wait()
    task.cancel()
    await asyncio.wait([task])
    await repl.eval("1")
    assert (await repl.history())[0].result.error.kind == "cancelled"
