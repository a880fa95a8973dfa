"""On a daemon's PYTHONPATH, this starts the zygote again with the library that lies beside this file."""

import os
import sys
from pathlib import Path

if "computerd.isolate" in sys.orig_argv and "LD_PRELOAD" not in os.environ:
    os.execve(
        sys.executable, sys.orig_argv, {**os.environ, "LD_PRELOAD": str(Path(__file__).with_name("libm.so"))}
    )
