"""The zygote starts without the daemon's environment, so it starts once more, with the faults preloaded."""

import os
import sys

if "computerd.isolate" in sys.orig_argv and "LD_PRELOAD" not in os.environ:
    folder = os.environ["PYTHONPATH"].split(os.pathsep)[1]
    faults = {"LD_PRELOAD": f"{folder}/faults.so", "COMPUTERD_TEST_FAULTS": f"{folder}/faults"}
    os.execve(sys.executable, sys.orig_argv, os.environ | faults)
