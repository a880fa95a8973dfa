"""The table: what is measured, against what, and the ratio that it should reach."""

import functools
import shutil
from collections.abc import Callable
from typing import Any

from bench import programs
from bench.ours import cells, cluster, container, interfaces, load, over_http, sessions, waiting
from bench.row import Limit, Measurement, Rival, Workload
from bench.sampling import Samples
from tests.cluster.servers import are_installed

WORKLOADS: dict[str, Workload] = {}
ONLY_A_RIVAL = ""  # the group of a workload that gets no row of its own


def _add(
    group: str,
    name: str,
    title: str,
    measure: Measurement,
    *rivals: Rival,
    unit: str = "ms",
    limit: Limit | None = None,
) -> None:
    WORKLOADS[name] = Workload(group, title, measure, rivals, unit, limit)


def _with(measure: Callable[..., Samples], *args: Any, **options: Any) -> Measurement:
    return lambda daemon: measure(daemon, *args, **options)


def _resume(count: int) -> Measurement:
    return lambda daemon: sessions.cold_resume(daemon, programs.history(count))


def _net(program: programs.Program) -> Measurement:
    return _with(cells.net, program)


_HEAVY_HISTORY = [f"{programs.HEAVY_CELL}; x += 1"] * programs.HEAVY_CELLS
cloudflare, langchain, monty, floor, ours = (
    functools.partial(Rival, side) for side in ("cloudflare", "langchain", "monty", "floor", "computerd")
)
main, growth, more = (functools.partial(_add, group) for group in ("main", "growth", "more"))
rate = functools.partial(_add, "throughput", unit="evals/s")
syncs = functools.partial(_add, "syncs", unit="syncs")

main(
    "eval",
    "Warm durable eval, with a request id",
    sessions.warm_eval,
    cloudflare("exec_journaled", 15),
    monty("eval_durable", 1),
    floor("two_trips_and_commit", 1 / 1.3),
    floor("round_trip"),
    floor("commit"),
)
main(
    "eval_10mb",
    "Warm durable eval, 10 MB heap",
    _with(sessions.warm_eval, programs.heap(10)),
    langchain("eval_durable_raw_10mb", 50),
)
main(
    "failed_cell",
    "Failed cell and the next eval, after seconds of history",
    sessions.failed_cell,
    cloudflare("exec_journaled", 2),
)
main("new_session", "New session to first result", sessions.new_session, langchain("new_session", 4))
main("new_workspace", "The same in a new workspace", sessions.new_workspace, langchain("new_session"))
main("resume", "Cold resume of 1,000 cells, and one eval", _resume(1000), cloudflare("replay_model_1000", 1))
main(
    "resume_heavy",
    "Cold resume after seconds of history",
    _with(sessions.cold_resume, _HEAVY_HISTORY),
    langchain("resume", 2),
    monty("resume"),
)
main(
    "resume_10mb",
    "The same with a 10 MB heap",
    _with(sessions.cold_resume, _HEAVY_HISTORY, programs.heap(10)),
    langchain("resume_10mb", 2),
)
main(
    "host_call",
    "Recorded host call, `async def` in the daemon",
    _net(programs.HOST_CALL),
    cloudflare("host_call_journaled", 2),
    floor("round_trip", 1 / 1.3),
)
main(
    "host_call_def",
    "Recorded host call, plain `def` in the daemon",
    _net(cells.in_thread(programs.HOST_CALL)),
    cloudflare("host_call_journaled", 2),
)
main(
    "host_parallel",
    "16 calls at a time, `async def`, per call",
    _net(programs.HOST_CALL_PARALLEL),
    cloudflare("host_call_parallel", 1),
)
main(
    "host_parallel_def",
    "16 calls at a time, plain `def`, per call",
    _net(cells.in_thread(programs.HOST_CALL_PARALLEL)),
    cloudflare("host_call_parallel", 1),
)
main(
    "fs_small",
    "Small file operation",
    _net(programs.FS_SMALL),
    cloudflare("fs_small_journaled", 2),
    floor("round_trip", 1 / 1.3),
)
main(
    "fs_bytes",
    "900 KiB written and read",
    _net(programs.FS_BYTES),
    cloudflare("fs_bytes", 2),
    floor("commit_900kib"),
)
for _name, _title in {
    "cpu_json": "Parse and sum 20,000 JSON records",
    "cpu_regex": "Match and count 100,000 words",
    "cpu_fib": "Recursive fib(30)",
}.items():
    main(
        _name,
        _title,
        _net(cells.local(programs.CPU[_name])),
        langchain(_name, 2),
        floor(f"engine_{_name}", 1 / 1.15),
        cloudflare(_name),
    )

growth("eval_young", "Warm eval, cells 10 to 200", sessions.young_eval)
growth(
    "eval_cell_10k",
    "Warm eval from cell 10,000",
    _with(sessions.warm_eval, earlier_cells=10_000),
    ours("eval_young", 1 / 1.2),
)
growth(
    "eval_100mb",
    "Warm eval, 100 MB heap",
    _with(sessions.warm_eval, programs.heap(100)),
    ours("eval_young", 1 / 1.2),
)
growth("resume_10k", "Cold resume of 10,000 cells", _resume(10_000), ours("resume", 1 / 2))
growth("resume_100k", "Cold resume of 100,000 cells", _resume(100_000), ours("resume", 1 / 2))
growth("build_150mb", "A cell that fills a 150 MB heap", _with(sessions.first_run, programs.heap(150)))
growth(
    "resume_150mb",
    "Cold resume of that heap",
    _with(sessions.cold_resume, [], programs.heap(150)),
    ours("build_150mb", 50),
)
growth(
    "parse_150mb", "A cell that parses CSV into a 150 MB heap", _with(sessions.first_run, programs.PARSED_CSV)
)
growth(
    "resume_csv",
    "Cold resume of that heap",
    _with(sessions.cold_resume, [], programs.PARSED_CSV),
    ours("parse_150mb", 50),
)

more("exec", "`exec` of a module in a fresh isolate", sessions.exec_module, cloudflare("exec_journaled"))
more("fork", "Fork of a warm tip after seconds of history, and one eval", sessions.warm_fork)
more("client_call", "Host call to the client", _with(cells.provided, programs.HOST_CALL))
more("client_parallel", "The same, 16 at a time", _with(cells.provided, programs.HOST_CALL_PARALLEL))
more("rows", "A 10,000-row result", interfaces.rows_packed, limit=Limit("median", 10))
more("rows_nodes", "The same as the schema's nodes", interfaces.rows_as_nodes, limit=Limit("median", 37))
more(
    "loop_top_level",
    "A million turns over top-level variables",
    _net(programs.HOT_LOOP),
    ours("loop_local"),
)
more("loop_local", "The same over locals", _net(cells.local(programs.HOT_LOOP)))
for _name, _title in {"cell_1mb": "A 1 MB cell of statements", "literal_1mb": "A 1 MB cell of data"}.items():
    more(_name, _title, _net(programs.LARGE[_name]), floor(f"compile_{_name}", 1 / 2))
for _name, _call in {"random": "Math.random()", "clock": "Date.now()"}.items():
    more(_name, f"100,000 calls of `{_call}`", _net(programs.sampled(_call)))
    more(f"{_name}_log", "Their size in the log", _with(load.log_size, programs.sampled(_call)), unit="KiB")
more(
    "sort_locale",
    "Sorting 100,000 strings by `localeCompare`",
    _net(programs.sorted_by("a.name.localeCompare(b.name)")),
    limit=Limit("median", 320),
)
more(
    "queue_shift",
    "A queue of 80,000 items, drained by `shift`",
    _net(programs.drained("while (queue.length > 0) total += queue.shift()")),
)
more(
    "queue_loop",
    "The same by `for...of`",
    _net(programs.drained("for (const item of queue) total += item")),
)
more("write_sync", "100,000 lines, each by `writeSync`", _net(programs.WRITE_SYNC))
more("cli", "`computerd eval`, a process each time", interfaces.command_line)
more("mcp", "Warm eval through `computerd mcp`", interfaces.mcp)
more("mcp_start", "`computerd mcp` to its first answer", interfaces.mcp_start)
more(
    "mcp_start_cold",
    "The same with no daemon running",
    interfaces.mcp_start_with_daemon,
    limit=Limit("median", 1000),
)
more("websocket", "Warm eval over the WebSocket", over_http.websocket, ours("eval", 1 / 1.5))
for _name, _version in (
    ("mcp_http", over_http.HANDSHAKE_VERSION),
    ("mcp_http_2026", over_http.STATELESS_VERSION),
):
    more(_name, f"Warm eval over HTTP MCP, {_version}", _with(over_http.mcp, _version), ours("mcp", 1))
for _name, _tenant in ("rpc", over_http.websocket_tenant), ("mcp", over_http.mcp_tenant):
    _title = f"Memory of each of 1,000 tenants at /{_name} (target: under 1 MiB)"
    more(f"tenants_{_name}", _title, _with(over_http.tenant_memory, _tenant), unit="MiB")
more("memory", "Memory (PSS) of a warm session", load.memory, unit="MiB")
more("approve", "From `approve` to the waiting cell's result", _with(waiting.approval, 0))
more(
    "waiting",
    "Isolates alive for 10,000 waiting cells",
    _with(waiting.isolates_alive, 10_000),
    unit="isolates",
)

if shutil.which("bwrap"):
    shell, just_bash = functools.partial(_add, "shell"), functools.partial(Rival, "just_bash")
    for _name, _title, *_rivals in (
        ("trivial", "A trivial command", floor("bubblewrap_trivial", 1 / 2), just_bash("trivial")),
        ("trivial_large", "The same among 20,000 files", ours("sh_trivial", 1 / 1.5)),
        ("write", "A command that writes one file", floor("bubblewrap_write")),
        ("write_large", "The same among 20,000 files", ours("sh_write", 1 / 1.5)),
        ("grep", "`grep -r` in 10,000 files", just_bash("grep", 10), floor("bubblewrap_grep")),
        ("sort", "A sort pipeline on 200,000 lines", just_bash("sort", 10), floor("bubblewrap_sort")),
    ):
        shell(f"sh_{_name}", _title, _with(container.repeated, _name), *_rivals)
    shell(
        "sh_cell", "A trivial command from a cell", container.from_a_cell, floor("bubblewrap_trivial", 1 / 2)
    )
    shell(
        "sh_first", "The first command after a restart, 20,000 files", _with(container.first, "trivial_large")
    )
    shell("sh_npm", "`npm install` of 10,000 files", container.npm_install, floor("npm_install", 1 / 2))

for _count in 1, 16, 256:
    rate(f"busy_{_count}", f"Busy workspaces: {_count}", _with(load.busy_workspaces, _count))
rate("pipelined", "128 evals in flight in one session", load.pipelined)
rate("pipelined_ids", "The same, each with a request id", _with(load.pipelined, True))

if shutil.which("strace"):
    syncs("syncs_eval", "Per eval", _with(load.syncs, programs.STEP))
    syncs("syncs_pipelined", "Per eval, 128 at once", _with(load.syncs, programs.STEP, together=128))
    syncs("syncs_failed", "Per failed cell", _with(load.syncs, programs.FAILURE, fails=True))
    syncs("syncs_call", "Per host call", _with(load.syncs, programs.HOST_CALL))
    syncs("syncs_parallel", "Per host call, 16 at a time", _with(load.syncs, programs.HOST_CALL_PARALLEL))
    syncs("syncs_fs", "Per small file operation", _with(load.syncs, programs.FS_SMALL))

if are_installed():
    several, idle = (
        functools.partial(_add, "cluster"),
        functools.partial(_add, "cluster_idle", unit="statements/s"),
    )
    several("cluster_eval", "Warm eval at the owner", cluster.warm_eval, ours("eval_and_commit", 1 / 1.3))
    several(
        "eval_and_commit", "Warm eval on one machine, and a bare PostgreSQL commit", cluster.eval_and_commit
    )
    several(
        "cluster_forwarded",
        "Warm eval through another daemon",
        _with(cluster.warm_eval, forwarded=True),
        cloudflare("exec_journaled", 2),
    )
    several(
        "cluster_takeover",
        "First answer after the owner is killed, 100 MB workspace",
        _with(cluster.takeover, 100),
        limit=Limit("p99", 10_000),
    )
    several("cluster_handover", "Pause during a planned handover", cluster.handover, limit=Limit("p99", 1000))
    several(
        "cluster_handover_100mb",
        "The same with 100 MB",
        _with(cluster.handover, 100),
        limit=Limit("p99", 1000),
    )
    several("cluster_log", "PostgreSQL's log, per eval", _with(cluster.commit_cost, "log"), unit="KiB")
    several("cluster_cpu", "PostgreSQL's processor time, per eval", _with(cluster.commit_cost, "processor"))
    for _count in 1, 3:
        several(
            f"cluster_busy_{_count}",
            f"12 busy workspaces; daemons: {_count}",
            _with(cluster.busy_workspaces, _count, 12),
            unit="evals/s",
        )
    idle(
        "idle_10000",
        "Load on PostgreSQL from 10,000 idle workspaces",
        _with(cluster.idle_load, 10_000),
        ours("idle_10", 1 / 1.05),  # a sample may catch one heartbeat more
    )
    _add(ONLY_A_RIVAL, "idle_10", "The same from 10", _with(cluster.idle_load, 10), unit="statements/s")
