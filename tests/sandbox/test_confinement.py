"""What a confined process can still do, its limits, and how missing layers are reported."""

import ctypes
import ctypes.util
import os
import resource
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import computerd
from computerd import bpf
from computerd.confinement import ARCHITECTURES, readable_paths, require_unreadable
from computerd.errors import ComputerdError
from computerd.isolate.sandbox import kernel, policy
from tests.sandbox.probing import confined_zygote

PACKAGE = Path(computerd.__file__).parent
IMPORT_EVERYTHING = """
import importlib, pkgutil
from computerd.isolate import natives
for module in pkgutil.walk_packages(natives.__path__, natives.__name__ + "."):
    importlib.import_module(module.name)

import ada_url, hashlib, importlib.resources, lzma
paris = importlib.resources.files("tzdata").joinpath("zoneinfo/Europe/Paris").read_bytes()
result = [
    ada_url.URL("https://bücher.example").host,
    hashlib.new("sha3_256", b"").hexdigest()[:8],
    "é".encode("cp850").hex(),
    lzma.decompress(lzma.compress(paris))[:4].decode(),
    len(os.urandom(8)),
]
"""


@pytest.mark.parametrize("restrictions", [[], ["no_landlock"], ["no_seccomp"]], ids=str)
async def test_libraries_load_on_first_use(restrictions):
    async with confined_zygote(restrictions) as zygote:
        probe = await zygote.fork()
        assert await probe.result(IMPORT_EVERYTHING) == ["xn--bcher-kva.example", "a7ffc6f8", "82", "TZif", 8]
        assert await probe.attempt("open(path)", path=PACKAGE / "absent") == {"error": "ENOENT"}


async def test_resources_are_limited_for_good():
    async with confined_zygote() as zygote:
        probe = await zygote.fork()
        limits = await probe.result(
            "result = {name: resource.getrlimit(getattr(resource, 'RLIMIT_' + name)) for name in names}",
            names=["CORE", "FSIZE", "NOFILE", "DATA", "STACK"],
        )
        assert all(soft == hard for soft, hard in limits.values())
        assert limits.pop("STACK")[0] >= 16 << 20 or resource.getrlimit(resource.RLIMIT_STACK)[1] < 16 << 20
        assert {name: soft for name, (soft, _) in limits.items()} == {
            "CORE": 0,
            "FSIZE": 0,
            "NOFILE": 128,
            "DATA": (4 * 64 + 1024) << 20,
        }
        await probe.result("mmap.mmap(-1, 512 << 20, mmap.MAP_PRIVATE).close()")
        assert await probe.attempt("mmap.mmap(-1, 1300 << 20, mmap.MAP_PRIVATE)") == {"error": "ENOMEM"}
        assert await probe.attempt("mmap.mmap(-1, 3 << 30, mmap.MAP_SHARED)") == {"error": "ENOMEM"}
        assert "error" in await probe.attempt("resource.setrlimit(resource.RLIMIT_NOFILE, (129, 129))")
        assert "new thread" in (await probe.attempt("threading.Thread().start()"))["error"]
        assert await probe.attempt("while True: os.dup(0)") == {"error": "EMFILE"}


async def test_it_starts_while_its_user_has_more_descriptors_in_flight_than_it_may_open():
    sender, receiver = socket.socketpair()
    with sender, receiver, open(os.devnull) as file:
        socket.send_fds(sender, [b"."], [file.fileno()] * 130)
        async with confined_zygote() as zygote:
            assert zygote.layers["fork_gate"]


@pytest.mark.parametrize(
    ("restrictions", "causes"),
    [
        (["no_landlock"], {"landlock": "not implemented"}),
        (["no_seccomp"], {"seccomp": "not implemented", "fork_gate": "not implemented"}),
        (["no_listener"], {"fork_gate": "busy"}),
        (
            ["no_listener", "no_landlock"],
            {"landlock": "not implemented", "fork_gate": "busy", "seccomp": "cannot keep files unread"},
        ),
    ],
    ids=str,
)
async def test_a_missing_layer_is_reported_with_its_cause(restrictions, causes):
    async with confined_zygote(restrictions) as zygote:
        assert {name for name, is_on in zygote.layers.items() if not is_on} == set(causes)
        assert set(zygote.problems) == set(causes)
        assert all(cause in zygote.problems[name] for name, cause in causes.items()), zygote.problems


def test_a_state_folder_among_readable_code_is_refused(tmp_path):
    (tmp_path / "link").symlink_to(PACKAGE)
    for folder in (PACKAGE / "state", tmp_path / "link" / "state", Path(os.__file__).parent):
        with pytest.raises(ComputerdError, match="which isolates can read"):
            require_unreadable([folder])
    require_unreadable([tmp_path, PACKAGE.parent / "state", PACKAGE.with_name("computerd-state")])


def test_a_user_site_is_readable_but_not_other_folders_on_the_path(tmp_path, monkeypatch):
    user_site = tmp_path / ".local/lib/python3/site-packages"
    user_site.mkdir(parents=True)
    monkeypatch.setattr(sys, "path", [str(tmp_path), "", *sys.path, str(user_site)])
    monkeypatch.chdir(tmp_path)
    assert [path for path in readable_paths() if path.is_relative_to(tmp_path)] == [user_site]


def test_root_keeps_one_capability_only_to_read_another_users_install(tmp_path):
    if os.getuid() != 0:
        pytest.skip("needs root")
    site = tmp_path / "home" / "site-packages"
    site.mkdir(parents=True)
    (site / "late.py").write_text("print('imported')")
    site.parent.chmod(0o700)
    os.chown(site.parent, 1000, 1000)
    program = (
        "import sys; from computerd.isolate.sandbox import confine; sys.path.append(sys.argv[1]);"
        "print(confine(max_heap_bytes=1, hidden=[]).problems); import late"
    )
    output = subprocess.check_output([sys.executable, "-c", program, site], text=True)
    assert output.startswith("{'capabilities': 'CAP_DAC_READ_SEARCH is kept")
    assert output.endswith("imported\n")


@pytest.mark.parametrize(("column", "architecture"), list(enumerate(ARCHITECTURES)))
def test_system_call_numbers_are_those_of_libseccomp(column, architecture):
    if (path := ctypes.util.find_library("seccomp")) is None:
        pytest.skip("needs libseccomp, as a reference")
    reference = ctypes.CDLL(path)
    token = reference.seccomp_arch_resolve_name(architecture.encode())
    assert token & bpf.WORD == bpf.AUDIT_ARCHITECTURES[column]
    ours = {name: numbers[column] for name, numbers in kernel.NUMBERS.items()}
    theirs = {name: reference.seccomp_syscall_resolve_name_arch(token, name.encode()) for name in ours}
    assert ours == {name: None if number < 0 else number for name, number in theirs.items()}

    program = bpf.assemble(
        policy.rules(has_landlock=True, has_listener=True), kernel.NUMBERS, column, bpf.REFUSE
    )
    allowed = {each.operand for each in program if each.opcode == bpf.JUMP_IF_EQUAL}
    assert {ours["mmap"], ours["recvmsg"], ours["ppoll"], ours["openat"]} <= allowed
