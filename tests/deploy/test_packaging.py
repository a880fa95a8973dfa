"""Each way of installing gives a computerd that works away from the checkout.

To be quick and need no network, these borrow the dependencies that are installed already.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.daemons import ROOT
from tests.deploy.units import analyze, settings, tool

DEPENDENCIES = sysconfig.get_path("purelib")
OFFLINE_PIP = {
    "PYTHONPATH": DEPENDENCIES,
    "PIP_NO_INDEX": "1",
    "PIP_NO_DEPS": "1",
    "PIP_IGNORE_INSTALLED": "1",
    "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this one backwards
}
CELL = """
const fs = require("fs");
fs.writeFileSync("a", new URL("http://x/42").pathname);
fs.readFileSync("a") + 1
"""
SHIPPED = (
    "computerd",
    "schemas",
    "npm",
    "hatch_build.py",
    "deploy",
    "Makefile",
    "pyproject.toml",
    "README.md",
    ".gitignore",
)


def run(*command, cwd, env=None):
    environment = {**os.environ, **(env or {})}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    """A copy, which a test deletes once it has installed from it."""
    copy = tmp_path / "checkout"
    copy.mkdir()
    run("cp", "-a", *SHIPPED, copy, cwd=ROOT)
    return copy


def pip_install(requirement, venv):
    run(sys.executable, "-m", "venv", "--without-pip", venv, cwd=venv.parent)
    run(venv / "bin/python", "-m", "pip", "install", "--no-compile", requirement, cwd=venv, env=OFFLINE_PIP)


def files_in(package):
    found = (Path(folder, name) for folder, _, names in os.walk(package, followlinks=True) for name in names)
    return {path.relative_to(package) for path in found if path.suffix != ".pyc"}


def check_install(venv, command, checkout):
    (site,) = venv.glob("lib/python*/site-packages")
    assert files_in(site / "computerd") == files_in(checkout / "computerd")
    shutil.rmtree(checkout)
    # A folder named in a .pth file has its own .pth files ignored, and so the editable install is.
    (site / "dependencies.pth").write_text(DEPENDENCIES)
    home = checkout.with_name("home")
    home.mkdir()
    env = {
        "COMPUTERD_STATE_DIR": str(home),
        "COMPUTERD_SOCKET": "",
        "XDG_CONFIG_HOME": str(home),
        "PYTHONPATH": "",
    }
    try:
        assert "/421" in run(command, "eval", CELL, cwd=home, env=env)
    finally:
        run(command, "stop", cwd=home, env=env)


def test_a_wheel_built_from_the_source_archive(checkout, tmp_path):
    run(
        sys.executable, "-m", "hatchling", "build", "--target", "sdist", "--directory", tmp_path, cwd=checkout
    )
    (archive,) = tmp_path.glob("*.tar.gz")
    run(sys.executable, "-m", "pip", "wheel", archive, cwd=tmp_path, env=OFFLINE_PIP)
    (wheel,) = tmp_path.glob("*.whl")
    pip_install(wheel, tmp_path / "venv")
    check_install(tmp_path / "venv", tmp_path / "venv/bin/computerd", checkout)


def test_pip_install_from_git(checkout, tmp_path):
    git = [
        tool("git"),
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "commit.gpgsign=false",
    ]
    for arguments in ["init"], ["add", "."], ["commit", "--no-verify", "-m", "All"]:
        run(*git, *arguments, cwd=checkout)
    pip_install(f"git+{checkout.as_uri()}", tmp_path / "venv")
    check_install(tmp_path / "venv", tmp_path / "venv/bin/computerd", checkout)


def test_make_install(checkout, tmp_path):
    stage, prefix, etc = tmp_path / "stage", tmp_path / "usr", tmp_path / "etc"
    staged_config = stage / etc.relative_to("/") / "computerd/config.toml"
    staged_config.parent.mkdir(parents=True)
    staged_config.write_text("# the operator's own")
    variables = [f"DESTDIR={stage}", f"PREFIX={prefix}", f"SYSCONFDIR={etc}", f"PYTHON={sys.executable}"]
    run(tool("make"), "install", *variables, cwd=checkout, env=OFFLINE_PIP | {"PIP_NO_COMPILE": "0"})
    assert not prefix.exists()
    assert staged_config.read_text() == "# the operator's own"
    (stage / prefix.relative_to("/")).rename(prefix)  # as a package manager would

    check_install(prefix / "lib/computerd", prefix / "bin/computerd", checkout)
    units = sorted((prefix / "lib/systemd/system").iterdir())
    assert [unit.name for unit in units] == ["computerd.service", "computerd.socket"]
    (command,) = settings(units[0], "ExecStart")
    assert command.startswith(f"{prefix}/bin/computerd ") and f"{etc}/computerd/config.toml" in command
    verdict = analyze("verify", "--recursive-errors=no", *units)
    assert (verdict.returncode, verdict.stdout + verdict.stderr) == (0, "")

    run("make", "uninstall", f"PREFIX={prefix}", cwd=ROOT)
    assert files_in(prefix) == set()
