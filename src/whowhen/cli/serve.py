"""`whowhen serve`."""

import gc
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from whowhen.cli.console import command
from whowhen.cli.flags import pop_config, with_flags_of, with_option_flags
from whowhen.diarizer import Diarizer
from whowhen.server import Server
from whowhen.server.settings import Settings


@command
@with_option_flags()
@with_flags_of(Settings)
def serve(
    known: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Name the speakers who have a clip here, for every client."),
    ] = None,
    known_threshold: Annotated[
        float | None,
        typer.Option(metavar="0..1", help="The score that a name needs.  [default: by the voice model]"),
    ] = None,
    **flags: Any,
) -> None:
    """Run the HTTP server. With WHOWHEN_TOKEN set, clients must send that as a bearer token."""
    config = pop_config(flags)
    given = {name: value for name, value in flags.items() if value is not None}
    server = Server(Diarizer(config, known=known, known_threshold=known_threshold), **given)
    # Once it has drained, uvicorn raises the signal again, and a stop on request is no failure.
    signal.signal(signal.SIGTERM, server.handle_exit)
    # The event loop waits this long for a busy worker's turn to end, at each of a request's many steps.
    sys.setswitchinterval(0.001)
    # A full collection stops every thread, and most of its time would go on the imported modules.
    gc.freeze()
    server.run()
