"""Who is speaking, in audio that is still arriving: packets in, turns out."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

import numpy as np

from whowhen.audio import RATE
from whowhen.channels import ChannelEngine
from whowhen.diarizer import Diarizer
from whowhen.engines.neural import NeuralEngine
from whowhen.engines.neural.streaming import SpeakerTracker, StepAnalysis, StreamAnalyser
from whowhen.errors import UsageError
from whowhen.intervals import runs
from whowhen.live.intake import Intake, Packet, Pcm
from whowhen.models.segmentation import frame_edges
from whowhen.options import Options, StreamKeywords
from whowhen.threads import one_blas_thread
from whowhen.turns import Diarization, Turn
from whowhen.voices import KnownVoices, Voiceprint
from whowhen.voices.matching import ANONYMOUS, embeddings_of
from whowhen.voices.naming import KnownLike


class Step(NamedTuple):
    until: float
    """Nothing before this second will change."""
    turns: list[Turn]

    def as_dict(self) -> dict[str, Any]:
        return {"type": "turns", "until": self.until, "turns": [turn._asdict() for turn in self.turns]}


class LiveStream:
    """Tells who speaks in one stream of audio, less than 2 s behind it. What it has told never changes.

    Streams share their `diarizer`'s networks and nothing else, so each may have a thread of its own.
    `sample_rate`, `channels` and `encoding` describe the packets, unless these open with a WAV header.
    A turn comes in touching parts while it lasts or, with `whole_turns`, in one when it is over.
    `known` takes the place of the diarizer's own known voices, who are named once they are recognised.
    Other keywords change single options.
    """

    def __init__(
        self,
        diarizer: Diarizer | None = None,
        *,
        sample_rate: int = RATE,
        channels: int = 1,
        encoding: str = "s16le",
        whole_turns: bool = False,
        name: str = "stream",
        known: KnownLike | None = None,
        **options: Unpack[StreamKeywords],
    ) -> None:
        self._intake = Intake(Pcm(sample_rate, channels, encoding.lower()), name)
        diarizer = diarizer or Diarizer(**options)
        self._options, self._whole_turns = diarizer.cheaply_changed(options), whole_turns
        engine = _neural_engine(diarizer)
        self._analyser = StreamAnalyser(engine)
        self._tracker = SpeakerTracker(
            engine.voice_model.calibration, engine.judge(self._options), self._options
        )
        self._known = _as_tracked(diarizer.voices(known), engine)
        self._names: dict[str, str] = {}
        self._ongoing: tuple[Turn, ...] = ()
        self._finished = False
        self.notes = _unused(self._options, whole_turns, diarizer.link)
        """The options that were set in vain."""
        self.until = 0.0
        """Nothing before this second will change."""

    @property
    def ongoing(self) -> tuple[Turn, ...]:
        """With `whole_turns`, those that may still grow."""
        return tuple(self._named(self._ongoing))

    @property
    def received_seconds(self) -> float:
        """Seconds of audio so far."""
        return self._analyser.length / RATE

    def push(self, packet: Packet) -> list[Turn]:
        """Take any amount of audio, as bytes or as an (n,) or (n, channels) array; give what is now known."""
        return [turn for step in self.steps(packet) for turn in step.turns]

    def finish(self) -> list[Turn]:
        """End the stream, and give the rest."""
        return [turn for step in self.steps(None) for turn in step.turns]

    def follow(self, packets: Iterable[Packet]) -> Iterator[Turn]:
        """Push each packet, then finish."""
        for packet in packets:
            yield from self.push(packet)
        yield from self.finish()

    def steps(self, packet: Packet | None) -> Iterator[Step]:
        """`push`, or `finish` for None, a step at a time. Take all steps before the next call."""
        if self._finished:
            if packet is None:
                return
            raise UsageError("this stream is finished; make a new LiveStream")
        self._finished = packet is None
        for samples in self._intake.finish() if packet is None else self._intake.add(packet):
            self._analyser.add(samples)
            while self._analyser.step_is_due:
                yield self._step(last=False)
        if self._finished:
            yield self._step(last=True)

    def _step(self, last: bool) -> Step:
        with one_blas_thread():
            turns = self._turns(self._analyser.step(last), last)
            if self._known:
                self._recognise(self._known)
        return Step(self.until, self._named(self._completed(turns, last) if self._whole_turns else turns))

    def _recognise(self, known: KnownVoices) -> None:
        """Decide anew at each step, so that more speech can take back a name that a first phrase earned."""
        speakers = [Voiceprint(_label(number), *voice) for number, voice in self._tracker.voices().items()]
        matches = known.matches(speakers, merges=len(speakers))
        self._names = {
            who: known.prints[match.nearest].name for who, match in matches.items() if match.accepted
        }

    def _named(self, turns: Iterable[Turn]) -> list[Turn]:
        return [turn._replace(speaker=self._names.get(turn.speaker, turn.speaker)) for turn in turns]

    def _turns(self, analysis: StepAnalysis, last: bool) -> list[Turn]:
        edges = frame_edges(analysis.due.start, analysis.due.stop).round(3).tolist()
        # The frames fall a little short of both ends. Rounded down, so that no turn outlasts the audio.
        edges[0] = self.until
        if last:
            edges[-1] = self._analyser.length * 1000 // RATE / 1000
        self.until = edges[-1]
        turns = []
        for label, confidence in self._tracker.settle(analysis).items():
            for first, end in runs(confidence > 0):
                mean_confidence = round(float(np.mean(confidence[first:end])), 3)
                turns.append(Turn(edges[first], edges[end], _label(label), mean_confidence))
        return sorted(turns)

    def _completed(self, parts: list[Turn], last: bool) -> list[Turn]:
        bridge = self._options.bridge
        joined = Diarization((*self._ongoing, *parts)).bridged(bridge)
        self._ongoing = tuple(turn for turn in joined if not last and turn.end + bridge >= self.until)
        over = Diarization(tuple(turn for turn in joined if turn not in self._ongoing))
        return list(over.without_turns_under(self._options.min_turn))


def _label(number: int) -> str:
    return f"SPEAKER_{number:02d}"


def _as_tracked(known: KnownVoices | None, engine: NeuralEngine) -> KnownVoices | None:
    """A stream remembers its speakers through any back end, so the voiceprints go through it too."""
    if known is None:
        return None
    if clashing := list(filter(ANONYMOUS.fullmatch, known.names)):
        raise UsageError(f"{clashing[0]} is what a stream calls a stranger; give that clip a person's name")
    if engine.backend is None or not known.prints:
        return known
    pairs = zip(known.prints, engine.backend(embeddings_of(known.prints)), strict=True)
    return replace(known, prints=tuple(voiceprint._replace(embedding=mapped) for voiceprint, mapped in pairs))


def _neural_engine(diarizer: Diarizer) -> NeuralEngine:
    if (name := diarizer.options.engine) != "neural":
        raise UsageError(f"live audio needs the neural engine, not {name}")
    engine = diarizer.engine
    assert isinstance(engine, ChannelEngine) and isinstance(engine.inner, NeuralEngine)
    return engine.inner


def _unused(options: Options, whole_turns: bool, link: bool) -> tuple[str, ...]:
    notes = {
        "min_speakers has no effect on a stream": options.min_speakers,
        "bridge and min_turn apply only to whole turns": (options.bridge or options.min_turn)
        and not whole_turns,
        "a stream adds nobody to the library": link,
    }
    return tuple(note for note, applies in notes.items() if applies)
