"""What the lab raises. Every message is fit to show to a user."""


class LabError(Exception):
    """A command, a process or a testbed did not do what was asked."""


class UnavailableError(LabError):
    """This machine lacks a privilege or a program. The message names the cure."""


class UnsupportedError(LabError):
    """This kind of testbed cannot do that, on any machine."""
