"""The exception that entry points show to users without a traceback."""


class OcularError(Exception):
    """Bad input: the message names what is at fault, what was expected and what to do next."""


class TooLittleDataError(OcularError):
    """More driving would cure it."""


class InstallError(OcularError):
    """A library is missing or too old; the input is not at fault."""
