"""Our errors: one kind for input that must be mended, and one for a run that may be repeated."""


class InputError(ValueError):
    """The input cannot give a trustworthy result. The message says why and what to do.

    Examples
    --------
    >>> try:
    ...     pycbc_dlwave.extract("absent.gwf")
    ... except pycbc_dlwave.InputError as error:
    ...     print(error)
    absent.gwf does not exist
    """


class MissingChoiceError(InputError):
    """A file lacks the channel or the detector that was asked for."""


class MissingDataError(InputError):
    """One segment has too little data. A longer search passes over it."""


class RunError(RuntimeError):
    """The input was sound, but the work failed, as when workers die. Another try may succeed."""
