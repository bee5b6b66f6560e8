"""The codes with which a request fails, in gRPC and in HTTP."""

from enum import IntEnum

from tailrace.errors import CancelledError, InvalidArgumentError, LimitError, TailraceError, UnsupportedOpError

_LONGEST_MESSAGE = 1000  # gRPC sends it in a header


class Code(IntEnum):
    OK = 0
    CANCELLED = 1
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15


HTTP_STATUS = {
    Code.OK: 200,
    Code.CANCELLED: 499,
    Code.INVALID_ARGUMENT: 400,
    Code.DEADLINE_EXCEEDED: 504,
    Code.NOT_FOUND: 404,
    Code.RESOURCE_EXHAUSTED: 429,
    Code.FAILED_PRECONDITION: 400,
    Code.UNIMPLEMENTED: 501,
    Code.INTERNAL: 500,
    Code.UNAVAILABLE: 503,
    Code.DATA_LOSS: 500,
}
_CODES = {
    InvalidArgumentError: Code.INVALID_ARGUMENT,
    UnsupportedOpError: Code.UNIMPLEMENTED,
    LimitError: Code.RESOURCE_EXHAUSTED,
    MemoryError: Code.RESOURCE_EXHAUSTED,
    CancelledError: Code.CANCELLED,
}


class RefusalError(TailraceError):
    def __init__(self, code: Code, message: str, http_status: int | None = None) -> None:
        if len(message) > _LONGEST_MESSAGE:
            message = f"{message[: _LONGEST_MESSAGE // 2]} ... {message[-_LONGEST_MESSAGE // 2 :]}"
        super().__init__(message.encode(errors="backslashreplace").decode())
        self.code, self.http_status = code, http_status or HTTP_STATUS[code]


def as_refusal(error: BaseException, otherwise: Code = Code.INTERNAL) -> RefusalError:
    if isinstance(error, RefusalError):
        return error
    if not isinstance(error, TailraceError | OSError | MemoryError):
        return RefusalError(Code.INTERNAL, "an internal error, which is in the server's log")
    code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), otherwise)
    return RefusalError(code, str(error) or "out of memory")
