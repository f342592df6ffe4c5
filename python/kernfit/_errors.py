class Error(Exception):
    """Any failure of kernfit."""


class Rejected(Error):
    """A build is refused because a layer has no kernel."""


class InputError(Error, ValueError):
    """Bad arguments or a bad input file."""


class BrokenEnvironment(Error, RuntimeError):
    """No compiler, no driver, another GPU, too little memory."""


def error_of(status: int, message: str) -> Error:
    """The command and the C API number their failures alike."""
    return {1: Rejected, 2: InputError}.get(status, BrokenEnvironment)(message)
