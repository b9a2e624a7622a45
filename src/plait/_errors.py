"""The error for mistakes that are the user's to mend."""


class InputError(ValueError):
    """A file, an example or an option that cannot be used. The message is one line: where, what, and what to do."""
