"""The work that cells do."""

import computerd
from bench import programs
from bench.ours import echo
from bench.ours.daemon import Daemon, run
from bench.programs import Program
from bench.sampling import Samples, serial


async def net(daemon: Daemon, program: Program, workspace: computerd.Workspace | None = None) -> Samples:
    repl = await daemon.session(program.setup, workspace)
    while True:
        total = await run(repl, f"const salt = {next(serial)}; {program.body}", program.result)
        await run(repl, "1", 1)  # waits out any checkpoint, which would swell the baseline
        yield total / program.operations, await run(repl, "1", 1) / program.operations


def local(program: Program) -> Program:
    return program._replace(body=f"return {programs.called(program.body)}")


def in_thread(program: Program) -> Program:
    return program._replace(setup='import { echoInThread as echo } from "ws:echo";')


async def provided(daemon: Daemon, program: Program) -> Samples:
    workspace = daemon.new_workspace()
    await workspace.provide("ws:client", echo.FUNCTIONS)
    async for sample in net(daemon, program._replace(setup='import { echo } from "ws:client";'), workspace):
        yield sample
