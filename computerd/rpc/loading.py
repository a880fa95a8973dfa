"""The files of `schemas/`, each parsed once."""

import functools
import threading
from pathlib import Path
from typing import Any

import capnp

SCHEMAS = Path(__file__).parent.parent / "schemas"
_loading = threading.Lock()


def schema(name: str) -> Any:
    with _loading:  # a second thread's copy would be freed while in use
        return _load(name)


@functools.cache
def _load(name: str) -> Any:
    # A parser of our own: the global one refuses a schema that the host program has loaded too.
    return capnp.SchemaParser().load(str((SCHEMAS / f"{name}.capnp").resolve()))


@functools.cache
def interface_named(name: str) -> Any:
    """For a name such as "computer.Repl"."""
    file, *path = name.split(".")
    return functools.reduce(getattr, path, schema(file)).schema
