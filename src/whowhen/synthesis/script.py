"""A conversation that follows a script."""

from collections.abc import Iterable, Mapping

from whowhen.audio import RATE
from whowhen.synthesis.mixer import SPEECH_LEVEL, Conversation, Utterance
from whowhen.synthesis.tts import load_voice, speak


def perform(
    lines: Iterable[tuple[str, str] | tuple[str, str, float]],
    voices: Mapping[str, str],
    language: str = "en",
    pause: float = 0.4,
) -> Conversation:
    """Have each speaker's voice, such as `piper:john`, read their lines in turn.

    A line is the speaker and the text, and may add the seconds of pause before it; a negative pause cuts in.
    """
    loaded = {speaker: load_voice(name, language) for speaker, name in voices.items()}
    utterances: list[Utterance] = []
    silent_from: dict[str, int] = {}
    for speaker, text, *own_pause in lines:
        clip = speak(text, loaded[speaker])
        start = max(silent_from.values(), default=0) + round((own_pause or [pause])[0] * RATE)
        start = max(start, silent_from.get(speaker, 0))
        utterances.append(Utterance(speaker, start, clip, SPEECH_LEVEL / float(clip.samples.std())))
        silent_from[speaker] = utterances[-1].end
    return Conversation(tuple(sorted(utterances, key=lambda utterance: utterance.start)))
