"""Decoding any audio or video that FFmpeg reads, on the clock that a player shows."""

import io
import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import IO, Any

import av
import av.container
import numpy as np

from whowhen.audio.headers import declared_size, outgrew_header
from whowhen.audio.resample import Resampler
from whowhen.audio.stream import BLOCK, MAX_HOURS, RATE, SAMPLE_RATES, Audio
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


class MediaAudio(Audio):
    """Encoded sound. `opener` gives a seekable file for each pass."""

    def __init__(
        self,
        opener: Callable[[], AbstractContextManager[IO[bytes]]],
        fingerprint: Hashable,
        name: str,
        origin: str,
        track: int = 1,
    ) -> None:
        self._opener, self._fingerprint, self._track, self.origin = opener, fingerprint, track, origin
        with self._container() as (container, stream):
            duration = max(container.duration or 0, 0) / av.time_base or None
            self.sample_rate = stream.codec_context.rate
            self.deep = stream.codec_context.name.startswith(_LOSSLESS) and stream.format.bits > 16
            """Whether 16 bits would lose some of its precision."""
            super().__init__(name, origin, stream.codec_context.layout.nb_channels, duration)
            # A header may lie, so its word alone is no reason to refuse.
            if (duration or 0) > MAX_HOURS * 3600 and _has_sound_at(container, stream, MAX_HOURS * 3600):
                raise self._too_long()

    def fingerprint(self) -> Hashable:
        return self._fingerprint, self._track, self.name

    @contextmanager
    def _container(self) -> Iterator[tuple[av.container.InputContainer, av.AudioStream]]:
        try:
            with self._opener() as file:
                self._size = file.seek(0, io.SEEK_END)
                if not self._size:
                    raise InputError(f"{self.origin}: is empty")
                self._declared = declared_size(file)
                stale = outgrew_header(file, self._declared, self._size)
                options = _NO_PROTOCOLS | ({"ignore_length": "1"} if stale else {})
                file.seek(0)
                with av.open(file, "r", container_options=options, **_ANY_TAGS) as found:
                    yield found, self._chosen_stream(found)
        except av.FFmpegError as error:
            cause = f"is not audio that can be decoded, or is cut short ({error.strerror})"
            raise InputError(f"{self.origin}: {cause}") from None
        except OSError as error:
            raise InputError(f"{self.origin}: {error.strerror or error}") from None

    def _chosen_stream(self, container: av.container.InputContainer) -> av.AudioStream:
        tracks = container.streams.audio
        if not tracks:
            raise InputError(f"{self.origin}: has no audio track")
        if self._track > len(tracks):
            raise InputError(f"{self.origin}: has no audio track {self._track}, only {len(tracks)}")
        stream = tracks[self._track - 1]
        codec = stream.codec_context
        if codec is None or not codec.rate or not codec.layout.nb_channels or codec.format is None:
            raise InputError(f"{self.origin}: is not audio that can be decoded")
        if codec.rate not in SAMPLE_RATES:
            raise InputError(f"{self.origin}: a sample rate of {codec.rate} Hz is outside 1,000 to 768,000")
        return stream

    def source_pieces(self) -> Iterator[np.ndarray]:
        """(channels, n) float32 arrays of any length from the start, at the file's own `sample_rate`."""
        return self._pieces(self.sample_rate)

    def _pieces(self, rate: int = RATE) -> Iterator[np.ndarray]:
        with self._container() as (container, stream):
            origin = (container.start_time or 0) / av.time_base
            stated = None if self._length_is_guessed(stream, self._size) else self.expected_duration
            track = _Track(stream.codec_context.layout, origin, rate, stated)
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
                    continue
                for frame in frames:
                    if frame.sample_rate not in SAMPLE_RATES:
                        damaged += 1
                        continue
                    yield from track.add(frame)
                if track.seconds > longest:
                    raise InputError(
                        f"{self.origin}: is damaged: its {self._size:,} bytes claim to last over "
                        f"{longest / 3600:.1f} hours"
                    )
            yield from track.flush()
            if damaged and not track.seconds:
                raise InputError(f"{self.origin}: is not audio that can be decoded (every packet is damaged)")
            reached = max(track.seconds, others_end)
            promised = self._promised_seconds(container, stream, first_byte or 0, reached, bool(damaged))
            if promised - reached > _SHORTFALL:
                self.complete = False
                self.note(f"ends at {track.seconds:.1f} s, but its header says {promised:.1f} s")
            elif track.missing > _SHORTFALL:
                self.note(f"lacks {track.missing:.1f} s of sound, which counts as silence")
            elif damaged:
                self.note(f"skipped {damaged} damaged packets")

    def _promised_seconds(
        self,
        container: av.container.InputContainer,
        stream: av.AudioStream,
        first_byte: int,
        reached: float,
        damaged: bool,
    ) -> float:
        """The length that the file states, or 0 where FFmpeg only guessed it from the bit rate."""
        present = max(self._size - first_byte, 1)
        if self._declared > self._size:
            return reached * (self._declared - first_byte) / present
        if self._length_is_guessed(stream, present) and not damaged:
            return 0.0
        # These count their length from zero; other containers count it from their first packet.
        from_zero = container.format.name.startswith(("matroska", "ogg"))
        return (self.expected_duration or 0.0) - from_zero * (container.start_time or 0) / av.time_base

    def _length_is_guessed(self, stream: av.AudioStream, size: int) -> bool:
        return abs((self.expected_duration or 0) * (stream.codec_context.bit_rate or 0) / 8 / size - 1) < 0.01


def _has_sound_at(container: av.container.InputContainer, stream: av.AudioStream, seconds: int) -> bool:
    """To within a minute, since a seek lands on an earlier packet."""
    target = (container.start_time or 0) + seconds * av.time_base
    with suppress(av.FFmpegError):
        container.seek(target)
        for packet in _packets(container):
            if packet.stream is stream and packet.size and packet.pts is not None and packet.time_base:
                return packet.pts * packet.time_base > target / av.time_base - 60
    return False


def _packets(container: av.container.InputContainer) -> Iterator[av.Packet]:
    """Packets up to the end of the file, or to damage that the demuxer cannot pass."""
    try:
        yield from container.demux()
    except (av.InvalidDataError, av.EOFError, IndexError):
        return


class _Track:
    """Lays decoded frames on the player's clock, with silence where sound is missing."""

    def __init__(self, layout: av.AudioLayout, origin: float, rate: int, stated: float | None) -> None:
        self._layout, self._rate = layout, rate
        self._origin = self._former_origin = origin
        self._stated_end = stated or math.inf
        self._kind: tuple[str, int, str] | None = None
        self._queue = av.AudioFifo()
        self._resampler = Resampler(layout, rate)
        self.seconds = self.missing = 0.0

    def add(self, frame: av.AudioFrame) -> Iterator[np.ndarray]:
        if frame.time is not None and (gap := self._gap_before(frame.time)) > _GAP_RANGE[0]:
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
