"""Speech recognition by faster-whisper."""

import logging
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from whowhen.audio import RATE, AudioLike, open_audio
from whowhen.diarizer import OnProgress
from whowhen.errors import ModelError, UsageError, require_extra
from whowhen.formats.text import first_line, read_text
from whowhen.models.runtime import load_cublas_12
from whowhen.models.store import offline
from whowhen.options import Options
from whowhen.transcripts.phrases import Phrase, TimedText, spoken_words
from whowhen.transcripts.transcript import Transcript
from whowhen.turns import Diarization

DEFAULT_MODEL = "small"
Vocabulary = str | os.PathLike[str] | Sequence[str]
# faster-whisper holds the whole spectrogram of what it is given, so it gets ten minutes at a time.
_CHUNK, _SEARCH, _LULL = 600 * RATE, 30 * RATE, RATE // 4
_CONVERT = "convert it with: ct2-transformers-converter --copy_files tokenizer.json preprocessor_config.json"
_log = logging.getLogger(__name__)


class Recogniser:
    """Loads one Whisper model, at its first use. One object may serve several threads.

    `model` is one of faster-whisper's names, a repository of a converted model, or a folder.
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
        self._loaded: Any = None

    @property
    def identity(self) -> list[Any]:
        """What the words depend on, besides the audio. It holds no path, and loads nothing."""
        model: list[Any] = [self.model]
        if (weights := Path(self.model, "model.bin")).is_file():
            status = weights.stat()
            model = [weights.resolve().parent.name, status.st_size, status.st_mtime_ns]
        # Only what was chosen is listed, so that words which were kept without these choices still count.
        choices = {"vocabulary": list(self.vocabulary), "translate": self.translate}
        return [*model, self.language, *([name, value] for name, value in choices.items() if value)]

    def load(self) -> None:
        with self._lock:
            if self._loaded is None:
                self._loaded = self._new_model()
        self._check(self.language)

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
        """The words, with no speakers. `prompt` is text that hints at the spelling of names and terms.

        Without a `language`, the likeliest of `languages` is taken, or of all if there are none. Decoding
        starts at `temperature`, and raises it where it fails. `on_segment` gets each of faster-whisper's
        segments, with its start, end and seek counted from the beginning of the recording.
        `progress` gets the share that is done, from 0 to 1; an exception from it cancels the call.
        """
        opened, language = open_audio(audio, sample_rate), language or self.language
        self.load()
        for code in (language, *languages):
            self._check(code)
        temperatures = [temperature, *(step / 5 for step in range(6) if step / 5 > temperature)]
        phrases = []
        for offset, samples in _chunks(opened.mono_blocks()):
            # Without the last window's text as a prompt, a mistake is not repeated for minutes.
            transcribe = partial(
                self._loaded.transcribe,
                samples,
                temperature=temperatures,
                hotwords=", ".join(filter(None, [*self.vocabulary, prompt])) or None,
                task="translate" if self.translate else "transcribe",
                word_timestamps=True,
                vad_filter=True,
                condition_on_previous_text=False,
            )
            segments, found = transcribe(language=language)
            if languages and not language and found.language not in languages:
                # Segments are decoded as they are read, so only the detection has been paid for.
                probabilities = dict(found.all_language_probs)
                segments, found = transcribe(language=max(languages, key=probabilities.__getitem__))
            for segment in segments:
                language, last = found.language, offset + len(samples) / RATE
                pieces = [TimedText(*_times(word, offset, last), word.word) for word in segment.words]
                phrases.append(Phrase(pieces, segment.text, offset + segment.start, offset + segment.end))
                if on_segment:
                    start, end = _times(segment, offset, last)
                    on_segment(replace(segment, start=start, end=end, seek=segment.seek + int(100 * offset)))
                if progress:
                    progress(0.99 * min((offset + segment.end) / (opened.expected_duration or last), 1))
        words, notes = tuple(spoken_words(phrases)[0]), () if opened.complete else tuple(opened.notes)
        return Transcript(words, opened.name, opened.duration, language, notes, opened.complete)

    def _check(self, language: str | None) -> None:
        if language and language not in (known := self._loaded.supported_languages):
            raise UsageError(f"the recogniser has no language {language!r}; it has {', '.join(known)}")

    def _new_model(self) -> Any:
        require_extra("transcribe", "faster_whisper")
        os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")
        from faster_whisper import WhisperModel

        folder = Path(self.model) if os.path.isdir(self.model) else _downloaded(self.model)
        if not (folder / "model.bin").is_file():
            raise ModelError(f"{self.model}: holds no model.bin for faster-whisper; {_CONVERT}")
        # faster-whisper would fetch another model's in its place, which need not fit.
        if not (folder / "tokenizer.json").is_file():
            raise ModelError(f"{self.model}: holds no tokenizer.json; {_CONVERT}")
        # A GPU is taken only when named: without its libraries, CTranslate2 ends the whole process.
        on_gpu = self._options.device == "cuda"
        if on_gpu:
            load_cublas_12()
        try:
            return WhisperModel(
                str(folder),
                device="cuda" if on_gpu else "cpu",
                compute_type="auto" if on_gpu else "int8",
                cpu_threads=self._options.workers,
            )
        except Exception as error:
            # The tokenizer raises no narrower kind.
            raise ModelError(f"{self.model}: cannot be loaded: {first_line(error)}") from None


def _terms(vocabulary: Vocabulary) -> tuple[str, ...]:
    if isinstance(vocabulary, os.PathLike):
        vocabulary = read_text(Path(vocabulary))
    if isinstance(vocabulary, str):
        vocabulary = re.split("[,，、\r\n]", vocabulary)
    return tuple(dict.fromkeys(filter(None, (" ".join(term.split()) for term in vocabulary))))


def _times(timed: Any, offset: float, last: float) -> tuple[float, float]:
    """The start and end of a chunk's word or segment in the recording, and no later than `last`."""
    return min(offset + float(timed.start), last), min(offset + float(timed.end), last)


def _downloaded(model: str) -> Path:
    """The model's folder in Hugging Face's cache. The network is asked only if it is not there."""
    from faster_whisper import available_models, download_model

    if model not in available_models() and (model.count("/") != 1 or model[0] in "./~"):
        raise UsageError(f"{model}: is neither a folder nor one of {', '.join(available_models())}")
    with suppress(OSError, ValueError):
        folder = Path(download_model(model, local_files_only=True))
        if all((folder / name).is_file() for name in ("model.bin", "tokenizer.json", "config.json")):
            return folder
    if offline():
        raise ModelError(
            f"the Whisper model {model} is missing, and WHOWHEN_OFFLINE forbids downloads; name its folder"
        )
    _log.info("downloading the Whisper model %s from Hugging Face", model)
    try:
        return Path(download_model(model))
    except Exception as error:
        # The hub's errors share no base across its releases.
        raise ModelError(f"the Whisper model {model} cannot be downloaded: {first_line(error)}") from None


def _chunks(blocks: Iterable[np.ndarray]) -> Iterator[tuple[float, np.ndarray]]:
    """Each chunk's start in seconds, and its samples. It ends at the quietest moment of its last stretch."""
    waiting: list[np.ndarray] = []
    done = 0
    for block in blocks:
        if sum(map(len, waiting)) >= _CHUNK:
            samples = np.concatenate(waiting)
            loudness = samples[-_SEARCH:].reshape(-1, _LULL).var(axis=1)
            cut = len(samples) - _SEARCH + int(loudness.argmin()) * _LULL + _LULL // 2
            yield done / RATE, samples[:cut]
            waiting, done = [samples[cut:]], done + cut
        waiting.append(block)
    if waiting:
        yield done / RATE, np.concatenate(waiting)
