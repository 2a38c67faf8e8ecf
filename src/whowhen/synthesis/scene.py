"""One made-up conversation, from choosing who talks to the sound at the microphones."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from whowhen.audio import RATE
from whowhen.synthesis import acoustics
from whowhen.synthesis.meeting import simulate_meeting
from whowhen.synthesis.mixer import SPEECH_LEVEL, Conversation, Style, faded, take_turns
from whowhen.synthesis.settings import SynthSettings
from whowhen.synthesis.talkers import Speechless, Talker

_NOISE_LENGTH = 1 << 18
_DIRECT_DB = (0, 12)
_LINE_TAPS = 512
_PEAK = 0.98


def draw_conversation(
    families: Mapping[str, Sequence[Talker]], settings: SynthSettings, random: np.random.Generator
) -> Conversation:
    """It is drawn again without any talker who turns out to have no speech."""
    low, high = settings.turn
    style = Style(
        # The last turn runs over by about this much.
        seconds=max(settings.seconds - (low + high) / 4, 1),
        pause=settings.pause,
        keep_talking=0,
        replies=settings.replies,
        level_db=settings.levels,
        overlap_share=settings.overlap,
    )
    voices = list(families.values())
    while True:
        talkers = _chosen(voices, int(random.integers(*settings.speakers, endpoint=True)), random)
        said: set[str] = set()
        supplies = [talker.supply(style, settings.turn, random, said) for talker in talkers]
        try:
            return take_turns(supplies, style, random)
        except Speechless as mute:
            voices = [rest for own in voices if (rest := [one for one in own if one.name != mute.name])]
            if sum(map(len, voices)) < settings.speakers[0]:
                raise


def _chosen(voices: Sequence[Sequence[Talker]], count: int, random: np.random.Generator) -> list[Talker]:
    """Variants of one voice meet only when there are too few voices."""
    chosen = [voices[index] for index in random.permutation(len(voices))[:count]]
    ranked = [(rank, own[n]) for own in chosen for rank, n in enumerate(random.permutation(len(own)))]
    return [talker for _, talker in sorted(ranked, key=lambda pair: pair[0])[:count]]


def record(conversation: Conversation, settings: SynthSettings, random: np.random.Generator) -> np.ndarray:
    """(channels, n) samples, with the room, noise and line that are drawn for it."""
    from scipy.signal import oaconvolve

    in_room, noisy, on_the_phone = random.random(3) < (settings.rooms, settings.noise, settings.telephone)
    rt60, snr = random.uniform(*settings.rt60), random.uniform(*settings.snr)
    if settings.array:
        seed, count = int(random.integers(1 << 31)), settings.microphones
        sound = simulate_meeting(
            conversation, settings.array, seed, microphones=count, rt60=rt60, snr=snr
        ).samples()
    else:
        sound = (_in_a_room(conversation, rt60, random) if in_room else conversation.samples())[None]
        if noisy:
            background = np.resize(acoustics.noise(random, _NOISE_LENGTH), sound.shape)
            sound += SPEECH_LEVEL * 10 ** (-snr / 20) * background
    if on_the_phone:
        sound = oaconvolve(sound, _telephone_line()[None], "same", axes=1)
    return sound * min(_PEAK / float(np.abs(sound).max()), 1)


def _in_a_room(conversation: Conversation, rt60: float, random: np.random.Generator) -> np.ndarray:
    """Each speaker at a distance of their own."""
    from scipy.signal import fftconvolve

    speakers = dict.fromkeys(part.speaker for part in conversation.utterances)
    responses = {
        name: acoustics.room_response(random, rt60, random.uniform(*_DIRECT_DB)) for name in speakers
    }
    sound = np.zeros(conversation.length, np.float32)
    for part in conversation.utterances:
        heard = fftconvolve(part.gain * faded(part.clip.samples), responses[part.speaker])
        sound[part.start : part.start + len(heard)] += heard[: len(sound) - part.start]
    return sound


@cache
def _telephone_line() -> np.ndarray:
    """A symmetric filter, which delays nothing."""
    taps = np.fft.fftshift(np.fft.irfft(acoustics.band(np.fft.rfftfreq(_LINE_TAPS, 1 / RATE))))[1:]
    return (taps * np.hanning(len(taps))).astype(np.float32)
