"""The errors that bad input raises."""


class InputError(ValueError):
    """The input cannot give a trustworthy result. The message says why and what to do."""


class MissingChoiceError(InputError):
    """A file lacks the channel or the detector that was asked for."""


class MissingDataError(InputError):
    """One stretch has too little data. A longer search passes over it."""
