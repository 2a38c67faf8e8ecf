"""What makes a corpus hard, after Lin et al., "DIHARD II is still hard", 2020."""

from typing import Any, NamedTuple

import numpy as np

from whowhen.corpus import CorpusLike, Recording, load_corpus
from whowhen.evaluation.metrics import STRICT, score
from whowhen.evaluation.scores import REPORT_VERSION, by_domain, last_end, protocol_record, runs_past
from whowhen.evaluation.tally import Tally, percent
from whowhen.turns import Diarization


class _Facts(NamedTuple):
    duration: float
    tally: Tally
    flags: list[str]


def describe(corpus: CorpusLike) -> dict[str, Any]:
    """Duration, speakers, speech share and overlap error, by file and domain and in total.

    Overlap error is the lowest DER that a system can reach if it names one speaker at a time.
    """
    corpus = load_corpus(corpus)
    facts = [_facts(recording) for recording in corpus]
    protocol = protocol_record(STRICT, corpus)
    return {
        "version": REPORT_VERSION,
        "protocol": {key: protocol[key] for key in ("reference", "region")},
        "total": _pooled(facts),
        "domains": [{"name": name} | _pooled(own) for name, own in by_domain(corpus, facts).items()],
        "files": [
            {"name": recording.name, "domain": recording.domain} | _pooled([own]) | {"flags": own.flags}
            for recording, own in zip(corpus, facts, strict=True)
        ],
        "problems": list(corpus.problems),
    }


def _facts(recording: Recording) -> _Facts:
    end, duration, flags = last_end(recording.reference), recording.duration, []
    if not recording.reference:
        flags.append("the reference is empty")
    if recording.uem is None and duration is None:
        flags.append("has no audio or UEM, so its duration is the end of its last turn")
    elif runs_past(end, duration):
        flags.append(f"the labels run to {end:.1f} s, past the audio's end at {duration:.1f} s")
    labelled = max(duration or 0.0, end) if recording.uem is None else float(np.diff(recording.uem).sum())
    # An empty output misses exactly what the reference holds.
    return _Facts(labelled, score(recording.reference, Diarization(), uem=recording.uem), flags)


def _pooled(facts: list[_Facts]) -> dict[str, Any]:
    duration, total = sum(own.duration for own in facts), sum((own.tally for own in facts), Tally())
    speakers = [own.tally.reference_speakers for own in facts]
    speech = total.speech.false_negative
    return {
        "recordings": len(facts),
        "duration": duration,
        "speakers": total.reference_speakers / len(facts),
        "fewest_speakers": min(speakers),
        "most_speakers": max(speakers),
        "turns": total.reference_turns,
        "speech_share": percent(speech, duration),
        "overlap_error": percent(max(total.scored_seconds - speech, 0.0), total.scored_seconds),
    }
