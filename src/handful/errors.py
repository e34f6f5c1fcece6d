"""What handful raises and warns."""


class InputError(ValueError):
    """The data or the options cannot be used. The message is one line that names the cause."""


class HandfulWarning(UserWarning):
    """The result is valid but differs from what was asked, such as fewer picks than k."""
