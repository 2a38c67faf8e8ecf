"""What every call to a service shares: its failures, its address and secret, a deadline, and retries."""

from whowhen.errors import InputError


class ServiceError(InputError):
    """A service gave no usable answer for one recording. Raised as it is, asking again would not help."""


class Unavailable(ServiceError):
    """It may answer later, after `retry_after` seconds if it named any."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class TimedOut(ServiceError):
    """The deadline passed. The service may still be at work, so the request is never repeated."""
