"""The command line: thin front ends over the library."""

import glob
import importlib
import io
import logging
import os
import signal
import sys
from functools import partial
from types import FrameType

from whowhen.errors import UsageError, WhowhenError
from whowhen.version import VERSION

# Each is a Typer app in a module of the same name, or as `_MODULES` says. Only that module is imported.
COMMANDS = {
    "diarize": "Tell who spoke when in audio or video.",
    "transcribe": "Tell who said what, as text or subtitles.",
    "view": "Make a page that plays a recording, and lets people correct its speakers.",
    "split": "Write each speaker's audio to files, or cut a dataset of clips.",
    "live": "Tell who is speaking in a stream, as it arrives.",
    "people": "List a speaker library's people, with a sample of each.",
    "embed": "Print the speaker embedding of each clip.",
    "verify": "Tell how likely two clips are to hold one voice.",
    "score": "Score turns or transcripts against references.",
    "stats": "Tell who talks how much, or describe a labelled corpus.",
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
_MODULES = {
    **dict.fromkeys(("score", "stats", "compare", "benchmark"), "evaluate"),
    **dict.fromkeys(("people", "embed", "verify"), "voices"),
}
_INTERRUPTED = 130


def main() -> None:
    # Before NumPy loads: its idle BLAS threads would spin on cores that the user did not offer.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # OpenVINO does without its model converter, which is most of its import time.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    if isinstance(sys.stdout, io.TextIOWrapper):
        # On Windows, a pipe or a file would get the local code page, which lacks most scripts.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    arguments = sys.argv[1:]
    # The server takes no files, and "*" is an origin to it.
    if sys.platform == "win32" and arguments[:1] != ["serve"]:
        arguments = expand_wildcards(arguments)
    stop_signals = _treat_stop_signals_as_ctrl_c()
    try:
        status = run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = _INTERRUPTED
    except OSError as error:
        if not isinstance(error, BrokenPipeError) and not stop_signals:
            print(f"whowhen: {error.filename or 'output'}: {error.strerror or error}", file=sys.stderr)
        # Or Python would try the rest of the output again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    sys.exit(128 + stop_signals[0] if status and stop_signals else status)


def expand_wildcards(arguments: list[str]) -> list[str]:
    """Replace each pattern with the files that match it, since Windows' shells leave that to the program.

    Only * and ? are wildcards there. Square brackets are common in the names of downloaded videos.
    """
    expanded = []
    for argument in arguments:
        is_pattern = "*" in argument or "?" in argument
        matches = glob.glob(argument.replace("[", "[[]")) if is_pattern else []  # noqa: PTH207
        expanded += sorted(matches) or [argument]
    return expanded


def _treat_stop_signals_as_ctrl_c() -> list[int]:
    """Let SIGTERM and SIGHUP unwind the stack, which removes temporary files. Return those that come."""
    received: list[int] = []

    def stop(number: int, frame: FrameType | None) -> None:
        received.append(number)
        # A closing terminal and `timeout` both signal twice, and the second must not cut the clean-up short.
        if len(received) > 1:
            return
        # `live` and `serve` have Ctrl-C handlers of their own, which finish the work in hand.
        on_ctrl_c = signal.getsignal(signal.SIGINT)
        if not callable(on_ctrl_c):
            raise KeyboardInterrupt
        on_ctrl_c(number, frame)

    if sys.platform != "win32":
        for number in (signal.SIGTERM, signal.SIGHUP):
            # Under nohup, SIGHUP stays ignored.
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, stop)
                # A pool ends its forked workers with SIGTERM, and they must just go.
                os.register_at_fork(after_in_child=partial(signal.signal, number, signal.SIG_DFL))
    return received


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
        module = importlib.import_module(f"whowhen.cli.{_MODULES.get(name, name)}")
        return getattr(module, name)(arguments[1:], prog_name=f"whowhen {name}", standalone_mode=False) or 0
    except WhowhenError as error:
        notice(str(error))
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        # Typer raises Click's usage errors, or those of its copy of Click, by version.
        if not hasattr(error, "format_message"):
            raise
        notice(f"{error.format_message()} See 'whowhen {name} --help'.")
        return 2
    finally:
        log.removeHandler(handler)


def _overview() -> str:
    commands = "\n".join(f"  {name:12}{summary}" for name, summary in COMMANDS.items())
    return (
        f"Usage: whowhen COMMAND [ARGUMENTS]...\n\n  Who spoke when.\n\nCommands:\n{commands}\n\n"
        "'whowhen COMMAND --help' explains one; 'whowhen --version' names the release."
    )
