"""Decoding any audio or video that FFmpeg reads, on the clock that a player shows."""

import io
import math
import re
from collections.abc import Callable, Generator, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import IO, Any

import av
import numpy as np
from av.container import InputContainer

from whowhen.audio.headers import BARE_FORMATS, counts_mp3_frames, declared_size, ogg_links, outgrew_header
from whowhen.audio.resample import Resampler
from whowhen.audio.stream import (
    BLOCK,
    MAX_CHANNELS,
    MAX_HOURS,
    RATE,
    SAMPLE_RATES,
    Audio,
    Downmix,
    reblocked,
    side_by_side,
)
from whowhen.audio.tracks import distinct_tracks, tagged_tracks
from whowhen.errors import InputError

# FFmpeg gets an open file and no protocol, so a playlist can reach neither another file nor a URL.
_NO_PROTOCOLS = {"protocol_whitelist": "none"}
# Before release 19, PyAV refuses a file whose tags are not UTF-8, unless told otherwise.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
# Seconds. A smaller jump between timestamps is rounding; a larger one is a broken clock.
_GAP_RANGE = (0.04, 3600.0)
_SHORTFALL = 0.5
# Even digital silence takes more room than this, so a few bytes cannot keep us busy for hours.
_FREE_SECONDS, _LEAST_BYTES_PER_SECOND = 3600, 5
_LOSSLESS = ("pcm_", "flac", "alac", "wavpack", "ape", "tta")
_BINARY = re.compile(b"[\0-\x08\x0e-\x1a]")
# FFmpeg would play whatever MP3 frames lie inside a ZIP, RAR, 7z, PDF, Office or tar file.
_ARCHIVE = re.compile(b"PK\x03\x04|Rar!|7z\xbc\xaf|%PDF|\xd0\xcf\x11\xe0|.{257}ustar", re.DOTALL)
_PROOF_FRAMES = 10
# These list no sample rates, so FFmpeg must read as far as a track that starts late: 50 MB or ten minutes.
_MPEG_STREAMS = ("mpegts", "mpeg")
# A track whose packet identifier changes at a splice stays one track.
_LONG_PROBE = {"probesize": "50000000", "analyzeduration": "600000000", "merge_pmt_versions": "1"}


@dataclass(frozen=True)
class _Track:
    number: int
    """Counted from 1 among the file's audio tracks."""
    layout: av.AudioLayout
    sample_rate: int
    deep: bool


class MediaAudio(Audio):
    """Encoded sound. `opener` gives a seekable file for each pass.

    With `track` 0, it uses every audio track that adds speech. If several do, each becomes one channel,
    unless one of them holds music: then they are mixed.
    """

    def __init__(
        self,
        opener: Callable[[], AbstractContextManager[IO[bytes]]],
        fingerprint: Hashable,
        name: str,
        origin: str,
        track: int = 0,
    ) -> None:
        self._opener, self._fingerprint, self._track, self.origin = opener, fingerprint, track, origin
        self._left_out: dict[int, str] = {}
        self._shares_file = self._mixed = False
        with self._file() as file:
            self._read_headers(file)
            with self._container(file) as container:
                unrated = any(s.codec_context and not s.codec_context.rate for s in container.streams.audio)
                if not (late := unrated and container.format.name in _MPEG_STREAMS):
                    self._read_tracks(container)
            if late:
                self._options |= _LONG_PROBE
                with self._container(file) as container:
                    self._read_tracks(container)
            for link in self._links[1:]:
                with suppress(av.FFmpegError), self._container(file, link) as container:
                    self._duration += _duration(container)
        widest = max(track.layout.nb_channels for track in self._tracks)
        super().__init__(name, origin, widest, self._duration or None)
        self._undecided = len(self._tracks) > 1
        if not self._undecided:
            self._note_tracks()

    def fingerprint(self) -> Hashable:
        return self._fingerprint, self._track, self.name

    @property
    def channels(self) -> int:
        tracks = self._used_tracks()
        if len(tracks) == 1:
            return tracks[0].layout.nb_channels
        return 1 if self._mixed else len(tracks)

    @property
    def sample_rate(self) -> int:
        return max(track.sample_rate for track in self._used_tracks())

    @property
    def deep(self) -> bool:
        """Whether 16 bits would lose some of its precision."""
        return any(track.deep for track in self._used_tracks())

    def source_pieces(self) -> Iterator[np.ndarray]:
        """(channels, n) float32 arrays of any length from the start, at the file's own `sample_rate`.

        They are for listening to, so several tracks come mixed to one channel.
        """
        pieces = self._pieces(self.sample_rate)
        return (piece.mean(axis=0, keepdims=True) for piece in pieces) if len(self._tracks) > 1 else pieces

    @contextmanager
    def _file(self) -> Iterator[IO[bytes]]:
        try:
            with self._opener() as file:
                yield file
        except av.FFmpegError:
            raise InputError(f"{self.origin}: is not audio that can be decoded, or is cut short") from None
        except OSError as error:
            raise InputError(f"{self.origin}: {error.strerror or error}") from None

    def _read_headers(self, file: IO[bytes]) -> None:
        self._size = file.seek(0, io.SEEK_END)
        if not self._size:
            raise InputError(f"{self.origin}: is empty")
        self._declared = declared_size(file)
        stale = outgrew_header(file, self._declared, self._size)
        self._options = _NO_PROTOCOLS | ({"ignore_length": "1"} if stale else {})
        self._counts_frames = counts_mp3_frames(file)
        # FFmpeg refuses a chained Ogg file whose links differ, so each link is opened as a file.
        self._links = list(pairwise([*ogg_links(file), self._size]))

    def _container(self, file: IO[bytes], link: tuple[int, int] | None = None) -> InputContainer:
        source: Any = file
        if len(self._links) > 1 or self._shares_file:
            source = _ByteRange(file, *(link or self._links[0]))
        source.seek(0)
        return av.open(source, "r", container_options=dict(self._options), **_ANY_TAGS)

    def _read_tracks(self, container: InputContainer) -> None:
        self._tracks, self._duration = self._candidates(container), _duration(container)
        stream = container.streams.audio[self._tracks[0].number - 1]
        # A header may lie, so its word alone is no reason to refuse.
        if self._duration > MAX_HOURS * 3600 and _has_sound_at(container, stream, MAX_HOURS * 3600):
            raise self._too_long()

    def _candidates(self, container: InputContainer) -> list[_Track]:
        """The track that was asked for, or else those that can be decoded and are no alternatives by tag."""
        streams = container.streams.audio
        if not streams:
            raise InputError(f"{self.origin}: has no audio track")
        if not 0 <= self._track <= len(streams):
            raise InputError(f"{self.origin}: has no audio track {self._track}, only {len(streams)}")
        numbers = [self._track] if self._track else list(range(1, len(streams) + 1))
        faults = {number: fault for number in numbers if (fault := _fault(streams[number - 1]))}
        if len(faults) == len(numbers):
            raise InputError(f"{self.origin}: {faults[numbers[0]]}")
        numbers = [number for number in numbers if number not in faults]
        main, alternatives = tagged_tracks([streams[number - 1] for number in numbers])
        if len(main) > MAX_CHANNELS:
            raise InputError(f"{self.origin}: has {len(main)} audio tracks, and the limit is {MAX_CHANNELS}")
        self._left_out = dict.fromkeys(faults, "not decodable")
        self._left_out |= {numbers[index]: "an alternative" for index in alternatives}
        self._shares_file = len(main) > 1
        tracks = []
        for number in (numbers[index] for index in main):
            codec = streams[number - 1].codec_context
            deep = codec.name.startswith(_LOSSLESS) and codec.format.bits > 16
            tracks.append(_Track(number, codec.layout, codec.rate, deep))
        return tracks

    def _used_tracks(self) -> list[_Track]:
        """Choosing among several tracks takes a pass over them all, so it waits until sound is needed."""
        if self._undecided:
            candidates, notes = self._tracks, len(self.notes)
            # The pass goes through `blocks`, so that limits and cancelling hold for it too.
            self._undecided = False
            try:
                used, reasons, self._mixed = distinct_tracks(self.blocks(), len(candidates))
            except BaseException:
                self._undecided = True
                raise
            # What is wrong with the tracks that stay is found again when they are read.
            del self.notes[notes:]
            self.complete, self.duration = True, None
            self._tracks = sorted((candidates[index] for index in used), key=lambda track: track.number)
            self._left_out |= {candidates[index].number: reason for index, reason in reasons.items()}
            self._note_tracks()
        return self._tracks

    def _note_tracks(self) -> None:
        numbers = ", ".join(str(track.number) for track in self._tracks)
        manner = "mixed" if self._mixed else "a channel each"
        used = f"tracks {numbers}, {manner}" if len(self._tracks) > 1 else f"track {numbers}"
        left_out = ", ".join(f"{number} ({reason})" for number, reason in sorted(self._left_out.items()))
        if left_out:
            self.note(f"used audio {used}; left out {left_out}; --track N picks one")
        elif len(self._tracks) > 1:
            self.note(f"used audio {used}")

    def _pieces(self, rate: int = RATE) -> Iterator[np.ndarray]:
        tracks = self._used_tracks()
        if len(tracks) == 1:
            yield from self._decoded(tracks[0], rate)
            return
        # A demuxer for each track keeps memory small, however the file interleaves them.
        for block in side_by_side([self._mono(track, rate) for track in tracks], [1] * len(tracks)):
            yield block.mean(axis=0, keepdims=True) if self._mixed else block

    def _mono(self, track: _Track, rate: int) -> Iterator[np.ndarray]:
        downmix = Downmix(track.layout.nb_channels)
        for block in reblocked(self._decoded(track, rate), BLOCK):
            yield downmix(block)[None]

    def _decoded(self, track: _Track, rate: int) -> Iterator[np.ndarray]:
        clock = _Clock(track.layout, rate)
        damaged, promised = 0, 0.0
        with self._file() as file:
            for index, link in enumerate(self._links):
                try:
                    container = self._container(file, link)
                except av.FFmpegError:
                    if not index:
                        raise
                    damaged += 1
                    continue
                with container:
                    streams = container.streams.audio
                    if track.number <= len(streams) and not _fault(stream := streams[track.number - 1]):
                        skipped, stated_end = yield from self._link(container, stream, clock)
                        damaged, promised = damaged + skipped, max(promised, stated_end)
        if damaged and not clock.seconds and len(self._tracks) == 1:
            raise InputError(f"{self.origin}: is not audio that can be decoded (every packet is damaged)")
        if promised:
            self.complete = False
            self.note(f"ends at {clock.seconds:.1f} s, but its header says {promised:.1f} s")
        elif clock.missing > _SHORTFALL:
            self.note(f"lacks {clock.missing:.1f} s of sound, which counts as silence")
        elif damaged:
            self.note(f"skipped {damaged} damaged packets")

    def _link(
        self, container: InputContainer, stream: av.AudioStream, clock: "_Clock"
    ) -> Generator[np.ndarray, None, tuple[int, float]]:
        """Decode one stream. Return the count of damaged packets and, if it is cut short, its stated end."""
        origin, before = (container.start_time or 0) / av.time_base, clock.seconds
        bare = container.format.name in BARE_FORMATS
        guessed = self._has_no_length(container) or _fits_bit_rate(container, stream, self._size)
        clock.start(origin, None if guessed else _duration(container), bare)
        longest = _FREE_SECONDS + self._size / _LEAST_BYTES_PER_SECOND
        damaged, first_byte, others_end = 0, None, 0.0
        for packet in _packets(container):
            if packet.stream is not stream:
                if packet.pts is not None and packet.time_base:
                    end = float((packet.pts + (packet.duration or 0)) * packet.time_base) - origin
                    others_end = max(others_end, end)
                continue
            first_byte = packet.pos if first_byte is None else first_byte
            try:
                frames = stream.decode(packet)
            except av.FFmpegError:
                damaged += 1
                clock.skip()
                continue
            for frame in frames:
                if frame.sample_rate not in SAMPLE_RATES:
                    damaged += 1
                    continue
                yield from clock.add(frame)
            if clock.seconds > longest:
                raise InputError(
                    f"{self.origin}: is damaged: its {self._size:,} bytes claim to last over "
                    f"{longest / 3600:.1f} hours"
                )
        yield from clock.flush()
        reached = max(clock.seconds - before, others_end)
        promised = self._promised_seconds(container, stream, first_byte or 0, reached, bool(damaged))
        return damaged, before + promised if promised - reached > _SHORTFALL else 0.0

    def _promised_seconds(
        self, container: InputContainer, stream: av.AudioStream, start: int, reached: float, damaged: bool
    ) -> float:
        """The length that the file states, or 0 where FFmpeg guessed it. `start` is the first byte."""
        present = max(self._size - start, 1)
        if self._declared > self._size:
            return reached * (self._declared - start) / present
        # MPEG's streams state none either: FFmpeg subtracts two timestamps, which a splice throws off.
        if self._has_no_length(container) or container.format.name in _MPEG_STREAMS:
            return 0.0
        if _fits_bit_rate(container, stream, present) and not damaged:
            return 0.0
        # These count their length from zero; other containers count it from their first packet.
        from_zero = container.format.name.startswith(("matroska", "ogg"))
        return _duration(container) - from_zero * (container.start_time or 0) / av.time_base

    def _has_no_length(self, container: InputContainer) -> bool:
        name = container.format.name
        return name in BARE_FORMATS and not (name == "mp3" and self._counts_frames)


def holds_audio(path: Path) -> bool:
    """Whether a file's content, whatever its name, is audio or a video with sound."""
    with suppress(av.FFmpegError, OSError, IndexError), path.open("rb") as file:
        # Most files beside recordings are text, which FFmpeg would take much longer to rule out.
        if not _BINARY.search(head := file.read(4096)) or _ARCHIVE.match(head):
            return False
        file.seek(0)
        with av.open(file, "r", container_options=_NO_PROTOCOLS, **_ANY_TAGS) as container:
            if container.format.name not in BARE_FORMATS:
                return bool(container.streams.audio)
            # Any bytes may pass for a bare stream until they are decoded.
            return sum(1 for _ in islice(container.decode(audio=0), _PROOF_FRAMES)) == _PROOF_FRAMES
    return False


def _fault(stream: av.AudioStream) -> str | None:
    codec = stream.codec_context
    if codec is None or not codec.rate or not codec.layout.nb_channels or codec.format is None:
        return "is not audio that can be decoded"
    if codec.rate not in SAMPLE_RATES:
        return f"a sample rate of {codec.rate} Hz is outside 1,000 to 768,000"
    return None


def _duration(container: InputContainer) -> float:
    return max(container.duration or 0, 0) / av.time_base


def _fits_bit_rate(container: InputContainer, stream: av.AudioStream, size: int) -> bool:
    """Whether the length is the size over the bit rate, as FFmpeg guesses it when a header omits it."""
    rates = [each.codec_context.bit_rate or 0 for each in container.streams if each.codec_context]
    return any(
        abs(_duration(container) * rate / 8 / size - 1) < 0.01
        for rate in (stream.codec_context.bit_rate or 0, sum(rates))
    )


def _has_sound_at(container: InputContainer, stream: av.AudioStream, seconds: int) -> bool:
    """To within a minute, since a seek lands on an earlier packet."""
    target = (container.start_time or 0) + seconds * av.time_base
    with suppress(av.FFmpegError):
        container.seek(target)
        for packet in _packets(container):
            if packet.stream is stream and packet.size and packet.pts is not None and packet.time_base:
                return packet.pts * packet.time_base > target / av.time_base - 60
    return False


def _packets(container: InputContainer) -> Iterator[av.Packet]:
    """Packets up to the end of the file, or to damage that the demuxer cannot pass."""
    try:
        yield from container.demux()
    except (av.InvalidDataError, av.EOFError, IndexError):
        return


class _ByteRange(io.RawIOBase):
    """A part of a file, with a position of its own, so that several demuxers can share the file."""

    def __init__(self, file: IO[bytes], start: int, end: int) -> None:
        self._file, self._start, self._length, self._position = file, start, end - start, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max((0, self._position, self._length)[whence] + offset, 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._start + min(self._position, self._length))
        content = self._file.read(max(min(len(buffer), self._length - self._position), 0))
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)


class _Clock:
    """Lays decoded frames on the player's clock, with silence where sound is missing."""

    def __init__(self, layout: av.AudioLayout, rate: int) -> None:
        self._layout, self._rate = layout, rate
        self._kind: tuple[str, int, str] | None = None
        self._queue = av.AudioFifo()
        self._resampler = Resampler(layout, rate)
        self.seconds = self.missing = 0.0

    def start(self, origin: float, stated: float | None, bare: bool) -> None:
        """Go on with a stream whose timestamps count from `origin`, and which states this length."""
        self._origin = self._former_origin = origin - self.seconds
        self._stated_end = self.seconds + (stated or math.inf)
        self._bare, self._timed = bare, True
        self._skipped, self._frame_seconds = 0, 0.0

    def skip(self) -> None:
        """Count a packet that could not be decoded."""
        self._skipped += 1

    def add(self, frame: av.AudioFrame) -> Iterator[np.ndarray]:
        # FFmpeg makes up a bare stream's timestamps from its first sample rate, so they fail after a change.
        if self._bare and self._kind and frame.sample_rate != self._kind[1]:
            self._timed = False
        if not self._timed:
            gap = self._skipped * self._frame_seconds
        else:
            gap = 0.0 if frame.time is None else self._gap_before(frame.time)
        self._skipped, self._frame_seconds = 0, frame.samples / frame.sample_rate
        if gap > _GAP_RANGE[0]:
            yield from self.flush()
            missing = round(gap * self._rate)
            for start in range(0, missing, BLOCK):
                yield np.zeros((self._layout.nb_channels, min(BLOCK, missing - start)), np.float32)
            self.missing += missing / self._rate if self.seconds else 0
            self.seconds += missing / self._rate
        if (kind := (frame.format.name, frame.sample_rate, frame.layout.name)) != self._kind:
            yield from self.flush()
            self._kind = kind
        self.seconds += frame.samples / frame.sample_rate
        frame.pts = None
        # Frames last about 20 ms, and resampling them one by one costs more than decoding them.
        self._queue.write(frame)
        if self._queue.samples >= min(BLOCK, BLOCK * frame.sample_rate // RATE):
            yield from self._resampler(self._queue.read())

    def _gap_before(self, time: float) -> float:
        """Seconds of sound that are missing. A jump that cannot be so is the clock's own."""
        origin = time - self.seconds
        gap = origin - self._origin
        if abs(gap) <= 1:
            return gap
        past_the_end = self.seconds + gap > self._stated_end + 1
        if 0 < gap < _GAP_RANGE[1] and not past_the_end and abs(origin - self._former_origin) > 1:
            return gap
        # Two streams were joined, a timestamp is damaged, or the clock is back after such a one.
        self._origin, self._former_origin = origin, self._origin
        return 0.0

    def flush(self) -> Iterator[np.ndarray]:
        if self._queue.samples_written:
            if self._queue.samples:
                yield from self._resampler(self._queue.read())
            yield from self._resampler(None)
            self._queue, self._resampler = av.AudioFifo(), Resampler(self._layout, self._rate)
