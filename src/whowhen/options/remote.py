"""Options of the remote engine."""

from whowhen.options.service import ServiceOptions, call_option


class RemoteOptions(ServiceOptions):
    url: str | None = call_option(
        None, "The server's address. Default: WHOWHEN_REMOTE_URL, or else http://127.0.0.1:8001."
    )
    at_once: int = call_option(1, "Requests to the server at once, among all your processes.", ge=1, le=64)
