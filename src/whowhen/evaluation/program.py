"""Running another diarization program on one recording."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from whowhen.errors import InputError, ModelError
from whowhen.formats import read
from whowhen.turns import Diarization

_PLACEHOLDER = re.compile(r"\{(audio|name|dir|rttm)\}")


def run_program(words: list[str], audio: Path, timeout: float | None) -> Diarization:
    """Fill in the placeholders of a command's words, run it, and read the RTTM that it wrote or printed."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, printed, log = (Path(scratch, name) for name in ("out", "stdout.rttm", "stderr"))
        folder.mkdir()
        values = {"audio": audio, "name": audio.stem, "dir": folder, "rttm": folder / f"{audio.stem}.rttm"}
        # Filled in after splitting, and with no shell, so that a file's name can never become a command.
        arguments = [_PLACEHOLDER.sub(lambda match: str(values[match[1]]), word) for word in words]
        try:
            status = _exit_status(arguments, printed, log, timeout)
        except subprocess.TimeoutExpired:
            raise InputError(f"{audio}: the command took over {timeout:g} s") from None
        except OSError as error:
            raise ModelError(f"{words[0]}: {error.strerror}") from None
        if status:
            last_line = log.read_text(errors="replace").strip().rpartition("\n")[2][-200:]
            raise InputError(
                f"{audio}: the command exited with status {status}: {last_line}".removesuffix(": ")
            )
        to_files = any("{rttm}" in word or "{dir}" in word for word in words)
        if len(outputs := list(folder.rglob("*.rttm")) if to_files else [printed]) != 1:
            raise InputError(f"{audio}: the command wrote {len(outputs)} RTTM files, not one")
        try:
            return read(outputs[0], audio.stem)
        except InputError as error:
            raise InputError(f"{audio}: its output{str(error).removeprefix(str(outputs[0]))}") from None


def _exit_status(arguments: list[str], printed: Path, log: Path, timeout: float | None) -> int:
    with (
        printed.open("wb") as stdout,
        log.open("wb") as stderr,
        subprocess.Popen(
            arguments, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, start_new_session=True
        ) as process,
    ):
        try:
            return process.wait(timeout)
        except BaseException:
            # A wrapper script's children would otherwise run on, and slow down the next system.
            if sys.platform != "win32":
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            raise
