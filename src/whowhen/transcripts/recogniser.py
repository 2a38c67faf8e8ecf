"""Speech recognition that follows the turns: Whisper hears only speech, and each person's channel alone.

`windows` packs the speech, `whisper` decodes it, `gaps` finds what was missed, and `tidying` orders it.
"""

import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from whowhen.audio import RATE, Audio, AudioLike, open_audio
from whowhen.audio.stream import reblocked
from whowhen.audio.views import Mix
from whowhen.channels import turns_by_channel
from whowhen.diarizer import OnProgress
from whowhen.formats.text import read_text
from whowhen.options import Options
from whowhen.transcripts import whisper_models
from whowhen.transcripts.attribution import attribute
from whowhen.transcripts.gaps import credible, gaps, marks
from whowhen.transcripts.phrases import INAUDIBLE, Phrase, TimedText, spoken_words
from whowhen.transcripts.tidying import in_reading_order, without_false_capitals, without_hesitations
from whowhen.transcripts.transcript import Segment, SpokenWord, Transcript
from whowhen.transcripts.whisper import Decoded, Request, Scores, Whisper
from whowhen.transcripts.windows import PackedSpeech, Packing, Window
from whowhen.turns import Diarization, Turn

DEFAULT_MODEL = "small"
Vocabulary = str | os.PathLike[str] | Sequence[str]


class _Attempt(NamedTuple):
    least: float
    """The seconds that a gap must last to be tried."""
    packing: Packing
    beam: int
    progress: float
    """The share of the work that is done after it."""


# What Whisper skips among other speech, it mostly hears in a shorter window, with silence round it.
_ATTEMPTS = (
    _Attempt(0.0, Packing(window=30, margin=0.2, silence=0.0), beam=2, progress=0.9),
    _Attempt(0.25, Packing(window=20, margin=0.1, silence=0.4), beam=2, progress=0.96),
    _Attempt(1.5, Packing(window=8, margin=0.1, silence=0.6), beam=5, progress=0.99),
)
_BATCH = 8
# Seconds. A translation's words are in another order, so their times say only roughly what was heard.
_TRANSLATION_SLACK = 2.0


class Recogniser:
    """Loads one Whisper model, at its first use. One object may serve several threads.

    `model` is a size such as `small`, a Hugging Face repository or a folder. `vocabulary` has names and terms
    to spell that way: a list, text with commas between them, or a `Path` of a file that has a line for each.
    With `translate`, the words are English whatever is spoken.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        language: str | None = None,
        threads: int | None = None,
        device: str = "auto",
        *,
        vocabulary: Vocabulary | None = None,
        translate: bool = False,
    ) -> None:
        self.model, self.language = os.fspath(model), language and language.lower()
        self.vocabulary, self.translate = _terms(vocabulary or ()), translate
        self._options = Options().changed({"threads": threads, "device": device})
        self._lock = threading.Lock()
        self._whisper: Whisper | None = None

    @property
    def identity(self) -> list[Any]:
        """What the words depend on, besides the audio and its turns. It holds no path, and loads nothing."""
        # Only what was chosen is listed, so that words which were kept without these choices still count.
        choices = {"vocabulary": list(self.vocabulary), "translate": self.translate}
        chosen = [[name, value] for name, value in choices.items() if value]
        return [*whisper_models.identity_of(self.model), self.language, *chosen]

    def load(self) -> None:
        """Load the model now, so that any fault in it or in the choices is told before any work."""
        self._loaded().check(self._request(self.language), ())

    def __call__(
        self,
        audio: AudioLike,
        *,
        turns: Diarization | None = None,
        options: Options | None = None,
        sample_rate: int | None = None,
        language: str | None = None,
        languages: Sequence[str] = (),
        prompt: str | None = None,
        temperature: float = 0.0,
        progress: OnProgress | None = None,
        on_segment: Callable[[Any], object] | None = None,
    ) -> Transcript:
        """The words in the `turns`, or without those, wherever Silero's detector finds speech.

        `options` are those that the turns were found with, for what they say of the channels. Words from a
        person's own channel and `[inaudible]` marks have a speaker, and `attribute` gives the rest theirs.
        `prompt` is text that hints at the spelling of names and terms. Without a `language`, the likeliest
        of `languages` is taken, or of all if there are none. A `temperature` above 0 samples the words.
        `on_segment` gets each sentence as one of faster-whisper's segments, once all are recognised.
        `progress` gets the share that is done, from 0 to 1; an exception from it cancels the call.
        """
        opened, report = open_audio(audio, sample_rate), progress or (lambda share: None)
        self.load()
        whisper, request = self._loaded(), self._request(language or self.language, prompt, temperature)
        whisper.check(request, languages)
        if turns is None:
            channels: list[tuple[Audio, Diarization]] = [(Mix(opened), _detected_speech(opened, report))]
        else:
            channels = turns_by_channel(opened, turns, options or self._options)
        recognition = _Recognition(whisper, request, languages, report)
        sentences = recognition.sentences(channels)
        if opened.duration is None:
            # Only the end shows how long a recording is, and whether it was cut off.
            for _ in opened.blocks():
                report(_ATTEMPTS[-1].progress)
        words = [word if turns else word._replace(speaker=None) for word in chain(*sentences)]
        if on_segment:
            for number, sentence in enumerate(sentences, 1):
                on_segment(recognition.as_segment(number, Segment.of(sentence)))
        notes = (*(() if opened.complete else opened.notes), *_notes_on_marks(words))
        spoken = recognition.request.language
        return Transcript(
            tuple(words),
            opened.name,
            opened.duration,
            "en" if self.translate else spoken,
            notes,
            opened.complete,
            pinned=any(word.speaker is not None for word in words),
        )

    def _loaded(self) -> Whisper:
        with self._lock:
            if self._whisper is None:
                self._whisper = Whisper(whisper_models.obtain(self.model), self._options, self.model)
            return self._whisper

    def _request(self, language: str | None, prompt: str | None = None, temperature: float = 0.0) -> Request:
        return Request(language, self.translate, self.vocabulary, prompt, temperature)


class _Channel(NamedTuple):
    audio: Audio
    turns: Diarization
    words: list[SpokenWord]
    """Those found so far, by their starts."""


class _Recognition:
    """The work on one recording. Its first windows decide the language, unless the request names one."""

    def __init__(
        self, whisper: Whisper, request: Request, languages: Sequence[str], report: OnProgress
    ) -> None:
        self.request = request
        self._whisper, self._languages, self._report = whisper, languages, report
        self._slack = _TRANSLATION_SLACK if request.translate else 0.0
        self._done = 0.0
        self._scores: dict[float, Scores] = {}
        """Those of each word's window, by the word's start."""

    def sentences(self, sources: Sequence[tuple[Audio, Diarization]]) -> list[list[SpokenWord]]:
        """Recognise each channel's turns, try the gaps again, and mark those that stay."""
        channels = [_Channel(audio, turns, []) for audio, turns in sources if turns]
        for attempt in _ATTEMPTS:
            self._fill_gaps(channels, attempt)
        streams = []
        for audio, turns, words in channels:
            # Turns may go on after a recording that was cut off.
            lost = [
                mark for mark in marks(words, turns, self._slack) if mark.start < (audio.duration or np.inf)
            ]
            if self.request.translate or self.request.language == "en":
                words = without_hesitations(words, turns)
            words = without_false_capitals(words)
            if len(sources) > 1:
                words = list(attribute(Transcript(tuple(words)), turns).words)
            streams += [words, lost]
        return in_reading_order(streams)

    def _fill_gaps(self, channels: list[_Channel], attempt: _Attempt) -> None:
        first, wanted = attempt is _ATTEMPTS[0], []
        for channel in channels:
            missing = (
                channel.turns if first else gaps(channel.words, channel.turns, attempt.least, self._slack)
            )
            if len(speech := missing.speech()):
                wanted.append((channel, PackedSpeech(channel.audio, speech, missing, attempt.packing)))
        per_second = (attempt.progress - self._done) / max(sum(packed.seconds for _, packed in wanted), 1)
        windows = ((channel, packed, window) for channel, packed in wanted for window in packed.windows())
        while batch := list(islice(windows, _BATCH)):
            decoded = self._decode([window for *_, window in batch], attempt.beam, per_second)
            for (channel, packed, window), heard in zip(batch, decoded, strict=True):
                placed = packed.on_the_clock(heard.words, window)
                words = spoken_words([Phrase([TimedText(*word) for word in placed])])[0]
                if not first and words:
                    starts = [word.start for word in placed]
                    probabilities = np.interp(
                        [word.start for word in words], starts, heard.probabilities
                    ).tolist()
                    words = credible(words, probabilities, packed.speech, channel.words)
                channel.words.extend(words)
                self._scores |= {word.start: heard.scores for word in words}
        for channel in channels:
            channel.words.sort(key=lambda word: word.start)
        self._done = attempt.progress

    def _decode(self, windows: list[Window], beam: int, share_per_second: float) -> list[Decoded]:
        def counted() -> Iterator[np.ndarray]:
            for window in windows:
                self._report(self._done)
                self._done += share_per_second * len(window.samples) / RATE
                yield window.samples

        encoded, lengths = self._whisper.encode(counted()), [len(window.samples) for window in windows]
        if self.request.language is None:
            language = self._whisper.likeliest_language(encoded, lengths, self._languages)
            self.request = self.request._replace(language=language)
        return self._whisper.decode(encoded, lengths, self.request, beam)

    def as_segment(self, number: int, sentence: Segment) -> Any:
        of_a_mark = Scores(self.request.temperature, avg_logprob=-10.0, no_speech_prob=1.0)
        scores = self._scores.get(sentence.words[0].start, of_a_mark)
        return self._whisper.as_segment(number, sentence, scores)


def _terms(vocabulary: Vocabulary) -> tuple[str, ...]:
    if isinstance(vocabulary, os.PathLike):
        vocabulary = read_text(Path(vocabulary))
    if isinstance(vocabulary, str):
        vocabulary = re.split("[,;，、\t\r\n]", vocabulary)
    return tuple(dict.fromkeys(filter(None, (" ".join(term.split()) for term in vocabulary))))


def _detected_speech(audio: Audio, report: OnProgress) -> Diarization:
    """The speech as one speaker's turns. The detector gets a minute at a time, so that memory stays flat."""
    from faster_whisper.vad import VadOptions, get_speech_timestamps

    settings, turns = VadOptions(min_silence_duration_ms=160, speech_pad_ms=50), []
    for offset, samples in zip(count(0, 60), reblocked(audio.mono_blocks(), 60 * RATE)):
        report(0.0)
        for span in get_speech_timestamps(samples, settings):
            turns.append(Turn(offset + span["start"] / RATE, offset + span["end"] / RATE, ""))
    return Diarization(tuple(turns))


def _notes_on_marks(words: Sequence[SpokenWord]) -> tuple[str, ...]:
    seconds = sum(word.end - word.start for word in words if word.text == INAUDIBLE)
    if not seconds:
        return ()
    return (f"no words were recognised in {seconds:.1f} s of speech, which is marked {INAUDIBLE}",)
