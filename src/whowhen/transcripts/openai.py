"""OpenAI's `diarized_json`, as its transcription endpoint answers."""

from string import ascii_uppercase
from typing import Any

from whowhen.transcripts.transcript import Transcript

_LETTERS = {f"SPEAKER_{number:02d}": letter for number, letter in enumerate(ascii_uppercase)}


def diarized_json(transcript: Transcript) -> dict[str, Any]:
    """Anonymous speakers are A, B and so on. The layout has no nulls, so nobody is "unknown"."""
    labels: dict[str | None, str] = {None: "unknown"}
    speakers = transcript.speakers
    for speaker in speakers:
        labels[speaker] = speaker if _LETTERS.get(speaker) in speakers else _LETTERS.get(speaker, speaker)
    return {
        "task": "transcribe",
        "duration": transcript.duration or max((word.end for word in transcript.words), default=0.0),
        "text": transcript.text,
        "segments": [
            {
                "type": "transcript.text.segment",
                "id": f"seg_{number}",
                "start": line.start,
                "end": line.end,
                "text": line.text,
                "speaker": labels[line.speaker],
            }
            for number, line in enumerate(transcript.lines)
        ],
    }
