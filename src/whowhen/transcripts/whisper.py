"""One Whisper model on CTranslate2: from windows of sound to words with their times."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from whowhen.audio import RATE
from whowhen.errors import ModelError, UsageError
from whowhen.formats.text import first_line
from whowhen.models.runtime import load_cublas_12
from whowhen.options import Options
from whowhen.transcripts.phrases import is_unspaced
from whowhen.transcripts.transcript import Segment, Word

# The encoder's attention scores take 70 to 180 MB a layer, and the decoder's keys as much again. Fetching
# those from the system each time can cost nearly as much as computing them, so CTranslate2 is told to keep
# the memory that it frees.
_KEPT_MEGABYTES = "768"
# The samples of a spectrogram's frame, and the frames that the alignment's median filter needs.
_FRAME, _LEAST_FRAMES = RATE // 100, 20
# Seconds. A word lasts no longer than this much for each byte of its text and each digit, and the slack.
_SLOWEST_BYTE, _SLOWEST_DIGIT, _SLACK = 0.07, 0.8, 0.25
# Seconds by which the alignment's times are usually early.
_EARLY_START, _EARLY_END = 0.1, 0.02
# Whisper goes on in its prompt's style. Left alone, it edits out false starts and short replies, and at times
# all punctuation.
_VERBATIM = {"en": " Um, so, I I was, like, thinking. Yeah? Okay, and, uh, and then what?"}
# Tokens. People repeat a word or a phrase, but not this often and for this long.
_LOOP_REPEATS, _LOOP_LENGTH = 4, 24
_ECHO_LENGTH = 9
# Where both limits are passed, Whisper itself doubts that the window holds speech.
_NO_SPEECH, _LEAST_LOGPROB = 0.6, -1.0
# A prompt has 223 tokens at most, and the style takes some of them.
_MOST_HINT_TOKENS = 190
_OPENING_MARKS, _CLOSING_MARKS = "\"'“¿¡([{-", "\"'.。,，!！?？:：”)]}、"


class Request(NamedTuple):
    """How windows are decoded."""

    language: str | None
    translate: bool
    vocabulary: tuple[str, ...]
    prompt: str | None
    temperature: float


class Scores(NamedTuple):
    """How a window's decoding went, under OpenAI's names."""

    temperature: float
    avg_logprob: float
    no_speech_prob: float


class Decoded(NamedTuple):
    words: list[Word]
    """With their leading spaces, and in seconds from the window's start."""
    probabilities: list[float]
    scores: Scores


class Whisper:
    def __init__(self, folder: Path, options: Options, name: str) -> None:
        os.environ.setdefault("CT2_CPU_ALLOCATOR_CACHE_MB", _KEPT_MEGABYTES)
        from faster_whisper import WhisperModel

        # A GPU is taken only when named: without its libraries, CTranslate2 ends the whole process.
        self._name, self._on_gpu = name, options.device == "cuda"
        if self._on_gpu:
            load_cublas_12()
        try:
            self._model = WhisperModel(
                str(folder),
                device="cuda" if self._on_gpu else "cpu",
                compute_type="auto" if self._on_gpu else "int8",
                cpu_threads=options.workers,
            )
        except Exception as error:
            # The tokenizer raises no narrower kind.
            raise ModelError(f"{name}: cannot be loaded: {first_line(error)}") from None

    def check(self, request: Request, candidates: Sequence[str]) -> None:
        """Refuse what this model cannot do. `candidates` are further languages."""
        known = self._model.supported_languages
        for language in (request.language, *candidates):
            if language and language not in known:
                raise UsageError(f"the recogniser has no language {language!r}; it has {', '.join(known)}")
        if request.translate and known == ["en"]:
            raise UsageError(f"{self._name}: knows only English, so it cannot translate")
        if (length := len(self._tokens(", ".join(request.vocabulary)))) > _MOST_HINT_TOKENS:
            raise UsageError(
                f"the vocabulary takes {length} tokens, and Whisper has room for {_MOST_HINT_TOKENS}, "
                "which is about 40 names; keep those that it spells wrongly"
            )

    def encode(self, windows: Iterable[np.ndarray]) -> Any:
        """The encoder's output for a batch of windows, each of up to 30 s."""
        from ctranslate2 import StorageView

        extractor = self._model.feature_extractor
        padded = (np.pad(samples, (0, extractor.n_samples - len(samples))) for samples in windows)
        features = (extractor(samples)[:, : extractor.nb_max_frames] for samples in padded)
        if self._on_gpu:
            return self._model.encode(np.stack(list(features)))
        # On a CPU, only the decoder gains by a batch, and the encoder's memory grows with it.
        return StorageView.from_array(np.concatenate([np.array(self._model.encode(one)) for one in features]))

    def likeliest_language(self, encoded: Any, weights: Sequence[float], candidates: Sequence[str]) -> str:
        """The language of most of a batch's speech, among the `candidates` if there are any."""
        votes = dict.fromkeys(candidates or self._model.supported_languages, 0.0)
        if len(votes) > 1:
            for found, weight in zip(self._model.model.detect_language(encoded), weights, strict=True):
                for token, probability in found:
                    if (code := token.strip("<|>")) in votes:
                        votes[code] += weight * probability
        return max(votes, key=votes.__getitem__)

    def decode(self, encoded: Any, lengths: Sequence[int], request: Request, beam: int) -> list[Decoded]:
        """Each window's words, without loops. `lengths` are the windows' samples."""
        from faster_whisper.tokenizer import Tokenizer
        from faster_whisper.transcribe import get_suppressed_tokens, merge_punctuations

        model, task = self._model, "translate" if request.translate else "transcribe"
        tokenizer = Tokenizer(model.hf_tokenizer, model.model.is_multilingual, task, request.language)
        # Without the last window's text as a prompt, a mistake is not repeated for minutes.
        style = tokenizer.encode("" if request.translate else _VERBATIM.get(tokenizer.language_code, ""))
        hints = ", ".join(filter(None, [*request.vocabulary, request.prompt]))
        spellings = self._tokens(f"{hints.rstrip('.')}.")[: _MOST_HINT_TOKENS + 1] if hints else []
        prompt = model.get_prompt(tokenizer, spellings + style, without_timestamps=True)
        search: dict[str, Any] = {"beam_size": beam}
        if request.temperature:
            search = {"beam_size": 1, "sampling_topk": 0, "sampling_temperature": request.temperature}
        results = model.model.generate(
            encoded,
            [prompt] * len(lengths),
            suppress_tokens=get_suppressed_tokens(tokenizer, [-1]),
            return_scores=True,
            return_no_speech_prob=True,
            **search,
        )
        texts = [[t for t in result.sequences_ids[0] if t < tokenizer.eot] for result in results]
        texts = [[] if _repeats(text, style) else without_loops(text) for text in texts]
        if request.translate:
            # Words are parted by the rules of the language that is written.
            tokenizer.language_code = "en"
        frames = [max(length // _FRAME, _LEAST_FRAMES) for length in lengths]
        decoded = []
        for result, words in zip(results, self._aligned(tokenizer, texts, encoded, frames), strict=True):
            merge_punctuations(words, _OPENING_MARKS, _CLOSING_MARKS)
            scores = Scores(request.temperature, result.scores[0], result.no_speech_prob)
            is_noise = scores.no_speech_prob > _NO_SPEECH and scores.avg_logprob < _LEAST_LOGPROB
            words = [] if is_noise else _whole_words(words)
            timed = [_without_pause(Word(float(w["start"]), float(w["end"]), w["word"])) for w in words]
            decoded.append(Decoded(timed, [word["probability"] for word in words], scores))
        return decoded

    def _aligned(
        self, tokenizer: Any, texts: list[list[int]], encoded: Any, frames: list[int]
    ) -> list[list[dict[str, Any]]]:
        """Each window's words, timed by where the decoder attends. On a CPU, that is faster one by one."""
        from ctranslate2 import StorageView

        if self._on_gpu:
            return self._model.find_alignment(tokenizer, texts, encoded, frames)
        return [
            self._model.find_alignment(tokenizer, [text], StorageView.from_array(one), length)[0]
            if text
            else []
            for text, one, length in zip(texts, np.asarray(encoded)[:, None], frames, strict=True)
        ]

    def as_segment(self, number: int, sentence: Segment, scores: Scores) -> Any:
        """A sentence as faster-whisper's `Segment`, whose fields have the names that OpenAI uses."""
        from faster_whisper import transcribe

        return transcribe.Segment(
            id=number,
            seek=int(100 * sentence.start),
            start=sentence.start,
            end=sentence.end,
            text=f" {sentence.text}",
            tokens=self._tokens(sentence.text),
            compression_ratio=transcribe.get_compression_ratio(sentence.text),
            words=None,
            **scores._asdict(),
        )

    def _tokens(self, text: str) -> list[int]:
        return self._model.hf_tokenizer.encode(f" {text}", add_special_tokens=False).ids


def _whole_words(pieces: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Join what faster-whisper parts at punctuation, as in "uh-huh" and "9.30"."""
    words: list[dict[str, Any]] = []
    for piece in pieces:
        # A window with more tokens than the decoder has room for may end within a character.
        text = piece["word"] = piece["word"].replace("\ufffd", "")
        if not text.strip():
            continue
        if words and not (text[0].isspace() or any(map(is_unspaced, words[-1]["word"] + text))):
            words[-1] |= {"word": words[-1]["word"] + text, "end": piece["end"]}
        else:
            words.append(piece)
    return words


def _without_pause(word: Word) -> Word:
    """The alignment leaves no gaps: a pause, or speech that was skipped, becomes part of the next word."""
    longest = _SLACK + _SLOWEST_BYTE * len(word.text.encode())
    longest += _SLOWEST_DIGIT * sum(map(str.isdigit, word.text))
    start = max(word.start + min(_EARLY_START, (word.end - word.start) / 3), word.end - longest)
    return Word(start, word.end + _EARLY_END, word.text)


def _repeats(tokens: list[int], prompt: list[int]) -> bool:
    """Whether Whisper wrote part of its prompt again, as it may when it hears nothing."""
    text = _as_text(tokens)
    return any(_as_text(prompt[n : n + _ECHO_LENGTH]) in text for n in range(len(prompt) - _ECHO_LENGTH + 1))


def _as_text(tokens: list[int]) -> str:
    """A character for each token, to search in."""
    return "".join(map(chr, tokens))


def without_loops(tokens: list[int]) -> list[int]:
    """Keep only the first round of anything that the decoder got stuck in."""

    def first_round(loop: re.Match[str]) -> str:
        return loop[1] if len(loop[0]) >= _LOOP_LENGTH else loop[0]

    text = _as_text(tokens)
    return list(map(ord, re.sub(rf"(.+?)\1{{{_LOOP_REPEATS - 1},}}", first_round, text, flags=re.DOTALL)))
