"""The one exception that is meant for users' eyes."""


class LipbnnError(Exception):
    """A fault that the user can mend. Its message says what, where and how, and is shown without a traceback."""
