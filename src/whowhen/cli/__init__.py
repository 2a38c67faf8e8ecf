"""The command line: thin front ends over the library."""

import importlib
import logging
import os
import sys

from whowhen.errors import UsageError, WhowhenError
from whowhen.version import VERSION

# Each is a module here with a Typer `app`. Only the one that is asked for gets imported.
COMMANDS = {
    "diarize": "Tell who spoke when in audio or video.",
    "transcribe": "Tell who said what, as text or subtitles.",
    "view": "Make a page that plays a recording, and lets people correct its speakers.",
    "split": "Write each speaker's audio to files.",
    "live": "Tell who is speaking in a stream, as it arrives.",
    "score": "Score outputs against references.",
    "stats": "Describe a labelled corpus.",
    "align": "Make a reference from a transcript and recogniser words.",
    "compare": "Run several systems on one corpus.",
    "benchmark": "Score on your copy of AMI or VoxConverse.",
    "tune": "Find the options that suit a corpus.",
    "synth": "Make labelled conversations from text or clips.",
    "adapt": "Fit the models to your language or room.",
    "beamform": "Combine the microphones of an array into one clearer signal.",
    "train": "Train a model on your own data.",
    "serve": "Run the HTTP server.",
    "models": "Fetch and list the pretrained models.",
}
_INTERRUPTED = 130


def main() -> None:
    # Before NumPy loads: its idle BLAS threads would spin on cores that the user did not offer.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # OpenVINO does without its model converter, which is most of its import time.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            print(f"whowhen: {error.filename or 'output'}: {error.strerror or error}", file=sys.stderr)
        # Or Python would try the rest of the output again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    sys.exit(status)


def run(arguments: list[str]) -> int:
    """Run one command, and return its exit status."""
    name = arguments[0] if arguments else None
    if name in (None, "--help", "-h", "--version"):
        print(f"whowhen {VERSION}" if name == "--version" else _overview())
        return 0 if name else 2
    from whowhen.cli.console import NoticeHandler, notice

    handler, log = NoticeHandler(), logging.getLogger("whowhen")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        if name not in COMMANDS:
            raise UsageError(f"no command is called {name!r}; there are {', '.join(COMMANDS)}")
        return _invoke(name, arguments[1:])
    except WhowhenError as error:
        notice(str(error))
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    finally:
        log.removeHandler(handler)


def _invoke(name: str, arguments: list[str]) -> int:
    app = importlib.import_module(f"whowhen.cli.{name}").app
    try:
        return app(arguments, prog_name=f"whowhen {name}", standalone_mode=False) or 0
    except Exception as error:
        # Typer raises Click's usage errors, or those of its own copy of Click, by version.
        if hasattr(error, "format_message"):
            raise UsageError(f"{error.format_message()} See 'whowhen {name} --help'.") from None
        raise


def _overview() -> str:
    commands = "\n".join(f"  {name:12}{summary}" for name, summary in COMMANDS.items())
    return (
        f"Usage: whowhen COMMAND [ARGUMENTS]...\n\n  Who spoke when.\n\nCommands:\n{commands}\n\n"
        "'whowhen COMMAND --help' explains one; 'whowhen --version' names the release."
    )
