"""Errors that a user can correct. The command line prints each as a single line, without a traceback."""


class InputError(ValueError):
    """A file, message or setting is invalid (exit code 2)."""


class RunError(RuntimeError):
    """The input is valid but the operation failed, for example because the broker is unreachable (exit code 1)."""


def escape_unprintable(text: str) -> str:
    """Replace control characters by Python escapes, so that text from a file stays on one line of a message."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
