"""Figures as a Markdown table or as JSON."""

import dataclasses
import math
import os
import platform
import sqlite3
from pathlib import Path
from typing import Any

import psutil

from bench.runner import Figures, Measured

COLUMNS = "Workload", "Work", "Median", "p99", "Against", "Its median", "Its p99", "Ratio", "Target", "Met"
HEADER = f"| {' | '.join(COLUMNS)} |\n|---|---|--:|--:|---|--:|--:|--:|--:|---|"
VERDICTS = {True: "yes", False: "**no**", None: ""}


def record(measured: Measured) -> dict[str, Any]:
    against = []
    for rival, figures in measured.rivals.items():
        ratio = figures.median / measured.ours.median
        met = None if rival.target is None else ratio >= rival.target
        against.append(
            {**dataclasses.asdict(rival), **dataclasses.asdict(figures), "ratio": ratio, "met": met}
        )
    workload = measured.workload
    about: dict[str, Any] = {
        "name": measured.name,
        "group": workload.group,
        "title": workload.title,
        "unit": workload.unit,
    }
    if limit := workload.limit:
        about |= {"limit": limit.under, "met": getattr(measured.ours, limit.figure) < limit.under}
    return {**about, **dataclasses.asdict(measured.ours), "against": against}


def rows(measured: Measured) -> str:
    unit = measured.workload.unit
    ours = [f"`{measured.name}`", measured.workload.title, *_pair(measured.ours, unit)]
    theirs = [
        [
            f"{each['side']} `{each['name']}`",
            *_pair(figures, unit),
            f"{_number(each['ratio'])}x",
            f"{each['target']:.2g}x" if each["target"] else "",
            VERDICTS[each["met"]],
        ]
        for each, figures in zip(record(measured)["against"], measured.rivals.values(), strict=True)
    ]
    if limit := measured.workload.limit:
        theirs.append(
            [""] * 4 + [f"{limit.figure} under {limit.under:,} {unit}", VERDICTS[record(measured)["met"]]]
        )
    theirs = theirs or [[""] * 6]
    lines = [ours + theirs[0], *([""] * len(ours) + each for each in theirs[1:])]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _pair(figures: Figures, unit: str) -> list[str]:
    return [f"{_number(figures.median)} {unit}", f"{_number(figures.p99)} ms" if unit == "ms" else ""]


def _number(number: float) -> str:
    """To three significant digits, or whole."""
    return f"{number:,.{max(0, 2 - math.floor(math.log10(abs(number))))}f}" if number else "0"


def machine(folder: Path) -> dict[str, str]:
    processors = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(": ")[2] for line in processors if line.startswith("model name")]
    mounts = [each for each in psutil.disk_partitions(all=True) if folder.is_relative_to(each.mountpoint)]
    return {
        "processor": f"{len(os.sched_getaffinity(0))} x {models[0] if models else platform.machine()}",
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "file system": max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype,
        "Linux": platform.release(),
        "Python": platform.python_version(),
        "SQLite": sqlite3.sqlite_version,
        "load before the run": f"{os.getloadavg()[0]:.1f}",
    }
