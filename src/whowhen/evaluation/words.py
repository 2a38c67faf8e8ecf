"""Word error rates of transcripts with speakers: WER, WDER, and meeteval's cpWER and tcpWER.

WDER is that of El Shafey et al., "Joint speech recognition and speaker diarization via sequence
transduction", 2019.
"""

import logging
import math
import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from whowhen.corpus.pairing import Entry, paired, transcript_files
from whowhen.errors import InputError, UsageError, require_extra
from whowhen.evaluation.metrics import best_matching
from whowhen.evaluation.scores import REPORT_VERSION
from whowhen.evaluation.tally import Additive, bootstrap_interval, percent
from whowhen.formats import PathLike
from whowhen.formats.text import normalized, some_of
from whowhen.transcripts import Transcript
from whowhen.transcripts.phrases import is_unspaced
from whowhen.transcripts.readers.attributed import Utterance, read_utterances, utterances_of

COLLAR = 5.0
"""Seconds by which tcpWER lets a word's time be off, as in the CHiME challenges."""
FILLERS = frozenset(("um", "uh", "umm", "uhm", "hmm", "mm", "mhm", "ah", "er"))
MAX_WORDS = 200_000
# meeteval's own limit.
_MOST_SPEAKERS = 20
# Such as [inaudible] and <unk>.
_MARK = re.compile(r"\[[^\[\]]{0,80}\]|<[^<>\s]{0,80}>")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WordTally(Additive):
    """The word errors in any number of recordings. Rates are in percent, and None with nothing to score."""

    words: int = 0
    """In the reference."""
    substituted: int = 0
    deleted: int = 0
    inserted: int = 0
    attributed_words: int = 0
    """Those that are right or substituted, where both sides name speakers."""
    wrong_speaker: int = 0
    cp_words: int = 0
    cp_errors: int = 0
    tcp_words: int = 0
    tcp_errors: int = 0

    @property
    def errors(self) -> int:
        return self.substituted + self.deleted + self.inserted

    @property
    def wer(self) -> float | None:
        """The word error rate, whoever speaks."""
        return percent(self.errors, self.words)

    @property
    def wder(self) -> float | None:
        """The word diarization error rate: the share of recognised words that have the wrong speaker."""
        return percent(self.wrong_speaker, self.attributed_words)

    @property
    def cpwer(self) -> float | None:
        """The WER of each speaker's words, under the best mapping of speakers."""
        return percent(self.cp_errors, self.cp_words)

    @property
    def tcpwer(self) -> float | None:
        """As `cpwer`, where a word must also lie within the collar of its time."""
        return percent(self.tcp_errors, self.tcp_words)

    def as_dict(self) -> dict[str, Any]:
        """Return the rates and counts as the JSON report holds them."""
        return {name: getattr(self, name) for name in ("wer", "wder", "cpwer", "tcpwer")} | vars(self)


class WordScores(NamedTuple):
    """The word errors of each recording, by name."""

    files: dict[str, WordTally]
    protocol: dict[str, Any]
    flags: dict[str, list[str]]
    """Why a recording lacks a figure or an output."""
    problems: tuple[str, ...]

    @property
    def total(self) -> WordTally:
        """The errors of all recordings, pooled over words."""
        return sum(self.files.values(), WordTally())

    def as_dict(self) -> dict[str, Any]:
        """Return the report that `whowhen score --json` prints for transcripts."""
        tallies = self.files.values()
        interval = bootstrap_interval([tally.errors for tally in tallies], [tally.words for tally in tallies])
        return {
            "version": REPORT_VERSION,
            "protocol": self.protocol,
            "total": self.total.as_dict() | {"wer_interval": interval},
            "domains": [],
            "files": [
                {"name": name} | tally.as_dict() | {"flags": self.flags[name]}
                for name, tally in self.files.items()
            ],
            "problems": list(self.problems),
        }


def score_words(
    reference: Transcript | PathLike,
    output: Transcript | PathLike,
    *,
    collar: float = COLLAR,
    keep_fillers: bool = False,
) -> WordScores:
    """Score transcripts against references, as `whowhen score` does. Each is a file, folder or `Transcript`.

    Case, punctuation and marks such as [inaudible] do not count, and nor do English fillers unless you
    `keep_fillers`. cpWER and tcpWER need the `wer` extra, and `collar` is the seconds that tcpWER allows.
    """
    if not 0 <= collar < math.inf:
        raise UsageError(f"the collar must be zero or more seconds, not {collar}")
    problems: list[str] = []
    references, outputs = _transcripts(reference, problems), _transcripts(output, problems)
    if not references:
        raise InputError(f"{reference}: holds no transcript that can be read")
    in_folder = isinstance(output, str | os.PathLike) and os.path.isdir(output)
    found = paired(list(map(Entry, references)), list(map(Entry, outputs)), lone_pair=not in_folder)
    if extra := sorted(outputs.keys() - {entry.name for entry in found.values()}):
        _log.warning("not scored for lack of a reference: %s", some_of(extra))
    with_meeteval = _has_meeteval()
    files, flags = {}, dict[str, list[str]]()
    for name, truth in references.items():
        flags[name] = [] if name in found else ["has no output, so all its words count as deleted"]
        sides = truth, outputs[found[name].name] if name in found else []
        ref, out = (
            [said._replace(text=_spelled(said.text, keep_fillers)) for said in side] for side in sides
        )
        files[name] = _tally(
            name, [s for s in ref if s.text], [s for s in out if s.text], collar, with_meeteval, flags[name]
        )
    protocol = {
        "reference": reference.name if isinstance(reference, Transcript) else os.fspath(reference),
        "fillers": "scored" if keep_fillers else "left out",
        "tcpwer_collar": collar,
    }
    return WordScores(files, protocol, flags, tuple(problems))


def _has_meeteval() -> bool:
    try:
        require_extra("wer", "meeteval")
    except UsageError as error:
        _log.warning("cpWER and tcpWER are left out: %s", error)
        return False
    return True


def _transcripts(source: Transcript | PathLike, problems: list[str]) -> dict[str, list[Utterance]]:
    """Each recording's utterances. In a folder, a file that cannot be read stops no other."""
    if isinstance(source, Transcript):
        return {source.name: utterances_of(source)}
    if not os.path.isdir(source):
        return read_utterances(Path(source))
    transcripts: dict[str, list[Utterance]] = {}
    for name, path in transcript_files(Path(source)).items():
        try:
            recordings = read_utterances(path)
        except InputError as error:
            problems.append(str(error))
            _log.warning("%s", error)
            continue
        transcripts = (
            recordings if len(recordings) > 1 else dict(zip([name], recordings.values(), strict=False))
        ) | transcripts
    return dict(sorted(transcripts.items()))


def _spelled(text: str, keep_fillers: bool) -> str:
    """The words in lower case, between single spaces. In a script without spaces, each character is one."""
    plain = normalized("NFKC", _MARK.sub(" ", text)).casefold()
    words = "".join(map(_character, plain)).split()
    return " ".join("okay" if word == "ok" else word for word in words if keep_fillers or word not in FILLERS)


@cache
def _character(char: str) -> str:
    if char in "'’ʼ":
        return "'"
    if unicodedata.category(char)[0] not in "LNM":
        return " "
    return f" {char} " if is_unspaced(char) else char


def _tally(
    name: str,
    ref: Sequence[Utterance],
    out: Sequence[Utterance],
    collar: float,
    with_meeteval: bool,
    flags: list[str],
) -> WordTally:
    """Count one recording's errors, and add to `flags` why any rate is lacking."""
    truth, heard = (
        [(word, said.speaker) for said in side for word in said.text.split()] for side in (ref, out)
    )
    if max(len(truth), len(heard)) > MAX_WORDS:
        raise InputError(f"{name}: has over {MAX_WORDS:,} words; score its parts as recordings of their own")
    counts = {"words": len(truth), "substituted": 0, "deleted": 0, "inserted": 0}
    speaker_pairs = []
    for step in Levenshtein.opcodes([word for word, _ in truth], [word for word, _ in heard]):
        ours, theirs = truth[step.src_start : step.src_end], heard[step.dest_start : step.dest_end]
        speaker_pairs += [(one[1], other[1]) for one, other in zip(ours, theirs, strict=False)]
        if kind := {"replace": "substituted", "delete": "deleted", "insert": "inserted"}.get(step.tag):
            counts[kind] += max(len(ours), len(theirs))
    speakers = [{said.speaker for said in side} for side in (ref, out)]
    if {None} in speakers:
        flags.append("one side names no speakers, so there is only a WER")
        return WordTally(**counts)
    counts |= {"attributed_words": len(speaker_pairs), "wrong_speaker": _mismatched(speaker_pairs)}
    if not with_meeteval:
        return WordTally(**counts)
    if max(map(len, speakers)) > _MOST_SPEAKERS:
        flags.append(f"has over {_MOST_SPEAKERS} speakers, too many for cpWER and tcpWER")
        return WordTally(**counts)
    counts |= {"cp_words": len(truth), "cp_errors": _meeteval_errors(ref, out, None)}
    if any(said.start is None or said.end is None for said in (*ref, *out)):
        flags.append("one side lacks its lines' starts or ends, so there is no tcpWER")
        return WordTally(**counts)
    return WordTally(**counts, tcp_words=len(truth), tcp_errors=_meeteval_errors(ref, out, collar))


def _mismatched(pairs: Sequence[tuple[str | None, str | None]]) -> int:
    """How many (reference, output) pairs of speakers disagree, under the best one-to-one mapping."""
    if not pairs:
        return 0
    rows, columns = (
        np.unique(list(map(repr, side)), return_inverse=True)[1] for side in zip(*pairs, strict=True)
    )
    together = np.zeros((rows.max() + 1, columns.max() + 1))
    np.add.at(together, (rows, columns), 1)
    return len(pairs) - int(together[best_matching(together)].sum())


def _meeteval_errors(ref: Sequence[Utterance], out: Sequence[Utterance], collar: float | None) -> int:
    """The errors of tcpWER or, with no collar, of cpWER."""
    from meeteval.io import SegLST
    from meeteval.wer.wer.cp import cp_word_error_rate
    from meeteval.wer.wer.time_constrained import tcp_word_error_rate

    if not ref or not out:
        return sum(len(said.text.split()) for said in (*ref, *out))

    def segments(side: Sequence[Utterance]) -> SegLST:
        keys = ("speaker", "words") if collar is None else ("speaker", "words", "start_time", "end_time")
        rows = ((repr(said.speaker), said.text, said.start, said.end) for said in side)
        return SegLST([dict(zip(keys, row, strict=False)) for row in rows])

    if collar is None:
        return cp_word_error_rate(segments(ref), segments(out), False, False).errors
    # meeteval would warn of long lines, which it takes for a sign of times in another unit than seconds.
    logging.getLogger("preprocess").setLevel(logging.ERROR)
    return tcp_word_error_rate(segments(ref), segments(out), collar=collar).errors
