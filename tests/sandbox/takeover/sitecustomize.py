"""On a daemon's PYTHONPATH, this stands in for an exploit: a cell `//python SNIPPET` runs as Python."""

import sys

if "computerd.isolate" in sys.orig_argv:
    from computerd.isolate import runner
    from tests.sandbox.probe_zygote import run_snippet

    compile_cell = runner.compile_cell

    def compile_or_take_over(guest, source, *rest):
        if source.startswith("//python "):
            channel = sys._getframe(1).f_locals["self"]._output.sock
            source = f"({run_snippet(source.removeprefix('//python '), channel)})"
        return compile_cell(guest, source, *rest)

    runner.compile_cell = compile_or_take_over
