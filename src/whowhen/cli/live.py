"""`whowhen live`."""

import json
import signal
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from whowhen.audio import MEDIA_SUFFIXES, RATE, Audio, open_audio
from whowhen.audio.stream import reblocked
from whowhen.cli.console import command, notice, print_utf8, printable, table_heading, table_row
from whowhen.cli.flags import pop_config, with_option_flags
from whowhen.diarizer import Diarizer
from whowhen.errors import InputError, UsageError
from whowhen.formats import render
from whowhen.live import LiveStream, Step
from whowhen.live.intake import ENCODINGS, Packet
from whowhen.timeline import clock
from whowhen.turns import Diarization, Turn

_FORMATS = ("table", "rttm", "jsonl")
_RAW_SUFFIXES = (".pcm", ".raw")
_READ_BYTES, _PACKET_SAMPLES = 1 << 14, RATE // 25
_CLEAR_LINE = "\r\x1b[K"


@command
@with_option_flags(
    "speakers", "max_speakers", "exclusive", "voice_model", "segmentation", "threads", "device", "precision"
)
def live(
    audio: Annotated[
        Path, typer.Argument(help="- for PCM or WAV on stdin, a named pipe, or a file.", metavar="AUDIO")
    ] = Path("-"),
    rate: Annotated[
        int | None, typer.Option("--rate", "--sample-rate", metavar="HZ", help="Of PCM.  [default: 16000]")
    ] = None,
    channels: Annotated[int | None, typer.Option(metavar="N", help="Of PCM.  [default: 1]")] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="|".join(ENCODINGS), help="Of PCM.  [default: s16le]")
    ] = None,
    format_name: Annotated[
        str | None,
        typer.Option("--format", metavar="|".join(_FORMATS), help="[default: table on a terminal, or rttm]"),
    ] = None,
    whole_turns: Annotated[
        bool, typer.Option("--whole-turns", help="Print each turn when it is over, not in parts as it grows.")
    ] = False,
    realtime: Annotated[
        bool, typer.Option("--realtime", help="Take a file no faster than it plays.")
    ] = False,
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="The recording's name in RTTM.")] = None,
    known: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Name the speakers who have a clip here, or are in this library."),
    ] = None,
    known_threshold: Annotated[
        float | None,
        typer.Option(metavar="0..1", help="The score that a name needs.  [default: by the voice model]"),
    ] = None,
    **flags: Any,
) -> int:
    """Tell who is speaking in a stream, less than 2 s behind it. From a microphone:

    arecord -f S16_LE -r 16000 | whowhen live
    """
    config = pop_config(flags)
    format_name = (format_name or ("table" if sys.stdout.isatty() else "rttm")).lower()
    if format_name not in _FORMATS:
        raise UsageError(f"a stream is printed as {', '.join(_FORMATS)}, not {format_name!r}")
    piped = str(audio) == "-"
    if piped and sys.stdin.isatty():
        raise UsageError("name a file or pipe audio in, as in: arecord -f S16_LE -r 16000 | whowhen live")
    stated = {"sample_rate": rate, "channels": channels, "encoding": encoding}
    layout: dict[str, Any] = {key: value for key, value in stated.items() if value is not None}
    origin = "stdin" if piped else str(audio)
    is_pcm = piped or _holds_pcm(audio, bool(layout))
    media = None if is_pcm else open_audio(audio, track=config.options.track)
    whole_turns = whole_turns or format_name == "table"
    diarizer = Diarizer(config, known=known, known_threshold=known_threshold)
    stream = LiveStream(diarizer, whole_turns=whole_turns, name=origin, **({} if media else layout))
    for note in stream.notes:
        notice(note)
    packets = _played(media) if media else _read(None if piped else audio, origin, bool(layout))
    name = name or ("stdin" if piped else audio.stem)
    if format_name == "table":
        print_utf8(table_heading() + "\n")
    began = time.monotonic()
    with _Interruption() as interruption:
        for packet in interruption.until_it_comes(packets):
            for step in stream.steps(packet):
                if realtime:
                    time.sleep(max(began + stream.received_seconds - time.monotonic(), 0))
                print_utf8(_text(step, stream.ongoing, format_name, name))
    for step in stream.steps(None):
        print_utf8(_text(step, None, format_name, name))
    if interruption.came:
        raise KeyboardInterrupt
    if not (stream.received_seconds or media):
        raise InputError(f"{origin}: is empty")
    for note in media.notes if media else ():
        notice(f"{origin}: {note}")
    return 1 if media and not media.complete else 0


def _holds_pcm(path: Path, layout_given: bool) -> bool:
    """Whether to read it as it comes, where any other file is decoded by its header."""
    try:
        mode = path.stat().st_mode
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    raw = path.suffix.lower() in _RAW_SUFFIXES or (layout_given and path.suffix.lower() not in MEDIA_SUFFIXES)
    return stat.S_ISFIFO(mode) or (stat.S_ISREG(mode) and raw)


def _played(media: Audio) -> Iterator[Packet]:
    return reblocked(media.mono_blocks(), _PACKET_SAMPLES)


def _read(path: Path | None, origin: str, layout_given: bool) -> Iterator[Packet]:
    with path.open("rb") if path else nullcontext(sys.stdin.buffer) as file:
        opening = file.read(4)
        if opening and opening not in (b"RIFF", b"RF64") and not layout_given:
            notice(
                f"{origin}: has no WAV header, so it is taken as --rate 16000 --channels 1 --encoding s16le"
            )
        yield opening
        yield from iter(lambda: file.read1(_READ_BYTES), b"")  # type: ignore[union-attr]


class _Interruption:
    """Makes Ctrl-C the end of the audio. It never cuts into a step, so the last turns can still be told."""

    def __init__(self) -> None:
        self.came = self._waiting = False

    def __enter__(self) -> "_Interruption":
        self._former = signal.signal(signal.SIGINT, self._handle)
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> bool:
        signal.signal(signal.SIGINT, self._former)
        return kind is KeyboardInterrupt

    def _handle(self, *details: object) -> None:
        self.came = True
        if self._waiting:
            raise KeyboardInterrupt

    def until_it_comes(self, packets: Iterable[Packet]) -> Iterator[Packet]:
        self._waiting = True
        for packet in packets:
            self._waiting = False
            yield packet
            self._waiting = True
            if self.came:
                return


def _text(step: Step, ongoing: tuple[Turn, ...] | None, format_name: str, name: str) -> str:
    """What to print for one step. `ongoing` is None after the end."""
    if format_name == "rttm":
        return render(Diarization(tuple(step.turns), name), "rttm")
    if format_name == "jsonl":
        return json.dumps(step.as_dict()) + "\n"
    rows = "".join(table_row(turn) + "\n" for turn in step.turns)
    if not sys.stdout.isatty():
        return rows
    # The last line shows who is speaking now, and is drawn over.
    now = " + ".join(printable(turn.speaker) for turn in ongoing or () if turn.end == step.until) or "..."
    return _CLEAR_LINE + rows + ("" if ongoing is None else f"{clock(step.until, 2):>21}  {now}")
