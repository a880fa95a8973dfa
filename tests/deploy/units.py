"""Reads the units in deploy/, and runs systemd's tools."""

import shutil
import subprocess

import pytest

from tests.daemons import ROOT

SERVICE = ROOT / "deploy" / "computerd.service"
CONTAINER = ROOT / "deploy" / "container.conf"


def tool(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def analyze(*arguments):
    return subprocess.run([tool("systemd-analyze"), *arguments], capture_output=True, text=True)


def settings(unit, key):
    return [line.partition("=")[2] for line in unit.read_text().splitlines() if line.startswith(f"{key}=")]


def permitted_calls(*drop_ins):
    """The names of the system calls that the service's SystemCallFilter lines leave."""
    groups = {}
    for block in analyze("syscall-filter").stdout.split("\n\n"):
        words = [line.strip() for line in block.splitlines() if not line.strip().startswith("#")]
        if words:
            groups[words[0]] = words[1:]

    def expand(names):
        return {call for name in names for call in (expand(groups[name]) if name[0] == "@" else [name])}

    permitted = expand(["@default"])
    for line in (each for unit in (SERVICE, *drop_ins) for each in settings(unit, "SystemCallFilter")):
        calls = expand(line.removeprefix("~").split())
        permitted = permitted - calls if line.startswith("~") else permitted | calls
    return permitted
