"""On a daemon's PYTHONPATH, this stands in for an exploit: a cell `#python` runs as Python in its isolate.

It has `send` for the control socket, `exchange` for the bridge, and may set `report`.
"""

import sys

if "computerd.isolate" in sys.orig_argv:
    import os

    from computerd.isolate.runner import Runner
    from computerd.protocol import control, records, values

    run = Runner.run

    def run_or_take_over(self, job, bridge=None):
        source = records.decode_job(job).source
        if not source.startswith("#python"):
            return run(self, job, bridge)

        def exchange(calls):
            answer = next(bridge.exchange(calls=calls).__await__())
            while not answer.done():
                self._loop.pump(None)
            return records.decode_replies(answer.result().replies)

        names = {"send": self._output.sock.sendall, "exchange": exchange, "report": b""}
        names |= {
            "os": os,
            "control": control,
            "records": records,
            "sock": self._output.sock,
            "isolate": self,
        }
        try:
            exec(source, names)
        except (AttributeError, NameError, SyntaxError, TypeError) as error:
            # A snippet that no longer fits the code must not pass for one that was stopped.
            return {"report": records.encode(records.Report(value=values.pack(repr(error))))}
        return {"report": names["report"]}

    Runner.run = run_or_take_over
