"""Who may call what. A method that is not listed here is refused to every workspace's token."""

from enum import IntEnum

from computerd.errors import ComputerdError
from computerd.store.grants_file import Token


class Right(IntEnum):
    """Each includes those before it. The first three hold in one workspace."""

    READ = 1
    WRITE = 2
    APPROVE = 3
    ADMINISTER = 4  # those under [access]
    OPERATE = 5  # the daemon's own user, root, and an administrator's token


_METHODS = {
    Right.READ: {
        "Computer": "workspace",
        "Workspace": "repl files readOnly exec sessions describe export verify history calls pending",
        "Repl": "history variables complete",
        "Files": "stat list read download",
    },
    Right.WRITE: {
        "Workspace": "provide sh",
        "Repl": "eval cancel fork rewind reset restore delete upgrade",
        "Files": "write splice upload mkdir remove rename",
    },
    Right.APPROVE: {"Workspace": "approve deny respond"},
    Right.ADMINISTER: {
        "Computer": "workspaces status tokens revokeToken",
        # Deleting revokes every token, and an import could bring a forged record of approvals.
        "Workspace": "delete import grant granted createToken revokeToken tokens",
    },
    Right.OPERATE: {"Computer": "stop reload createToken"},
}
NEEDED = {
    (f"computer.{interface}", method): right
    for right, interfaces in _METHODS.items()
    for interface, methods in interfaces.items()
    for method in methods.split()
}
_WHO_MAY = {
    Right.APPROVE: "this token was not created with may_approve, so it cannot call `{}`",
    Right.ADMINISTER: "`{}` takes the socket or an administrator's token, not a workspace's",
    Right.OPERATE: "only the daemon's own user, root and an administrator's token may call `{}`",
}


def of_token(token: Token) -> Right:
    if token.workspace is None:
        return Right.OPERATE
    return Right.READ if token.read_only else Right.APPROVE if token.may_approve else Right.WRITE


def only_reads(interface: str, method: str) -> bool:
    """`exec` needs only the right to read, but its script writes if the caller may."""
    return NEEDED.get((interface, method)) is Right.READ and method != "exec"


def require(interface: str, method: str, held: Right, read_only: bool) -> None:
    """`held` is the connection's right. A capability that is `read_only` has given up all but the first."""
    needed = NEEDED.get((interface, method), Right.ADMINISTER)
    if needed > held and needed in _WHO_MAY:
        raise ComputerdError("denied", _WHO_MAY[needed].format(method))
    if needed > (Right.READ if read_only else held):
        raise ComputerdError("readOnly", "this workspace capability is read-only")
