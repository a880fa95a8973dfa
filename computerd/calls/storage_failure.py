"""What a cell's client is told when the cell's work could not be saved."""

from computerd.errors import ComputerdError
from computerd.protocol.records import CellError
from computerd.store.replication import Ended


def storage_failure(error: ComputerdError, *, has_begun: bool = True) -> CellError:
    if error.code == "unknown" or isinstance(error, Ended):
        advice = "Once saving works, ask again with the same request id, or look at the history."
        return CellError(
            "crashed", f"The cell's outcome is unknown: {error.message}. {advice}", code="unknown"
        )
    message = f"Nothing more could be saved: {error.message}. The cell's latest file writes may be lost."
    message = message if has_begun else f"The cell was not run: {error.message}."
    return CellError("limit" if error.code == "full" else "crashed", message, code=error.code)
