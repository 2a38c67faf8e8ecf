"""Make the bundled example from four of Piper's public-domain voices. Needs `pip install piper-tts`.

Piper's speech differs a little on each run, so the audio and its labels are always replaced together.
"""

import tempfile
from pathlib import Path

import numpy as np
import requests
from piper import PiperVoice

from whowhen import write
from whowhen.audio import RATE, open_audio
from whowhen.audio.encode import encode
from whowhen.synthesis.mixer import Conversation, Utterance
from whowhen.synthesis.voices import trimmed

VOICES = "https://huggingface.co/rhasspy/piper-voices/resolve/main/en/en_US"
TARGET = Path(__file__).parents[1] / "src" / "whowhen" / "example" / "conversation.opus"
# The voice, the pause before it in seconds (negative to cut in), and the words.
SCRIPT = (
    ("john", 0.4, "Good morning. The garden opens in three weeks, and we have not planted a single thing."),
    ("kristin", 0.4, "The soil was frozen until Monday, so I think we can be forgiven for that."),
    ("norman", 0.5, "I can bring tomatoes and beans on Saturday, if somebody lends me a wheelbarrow."),
    ("ljspeech", -0.5, "You can have mine, but the wheel squeaks, and it always pulls to the left."),
    ("john", 0.5, "That will do nicely. Who is going to repair the fence?"),
    ("kristin", 0.3, "I will, as soon as the new boards arrive from the mill."),
    ("ljspeech", 0.5, "Then I shall paint the sign, and find us a longer hose."),
    ("norman", 0.4, "Wonderful. Let us all meet at the gate at nine."),
)


def load_voice(name: str, folder: Path) -> PiperVoice:
    model = f"en_US-{name}-medium.onnx"
    for file in (model, f"{model}.json"):
        response = requests.get(f"{VOICES}/{name}/medium/{file}", timeout=60)
        response.raise_for_status()
        (folder / file).write_bytes(response.content)
    return PiperVoice.load(folder / model)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        voices = {name: load_voice(name, Path(folder)) for name in {line[0] for line in SCRIPT}}
    utterances, end = [], 0
    for name, pause, words in SCRIPT:
        sound = np.concatenate([chunk.audio_float_array for chunk in voices[name].synthesize(words)])
        clip = trimmed(open_audio(sound, voices[name].config.sample_rate).mono())
        utterances.append(Utterance(name, end + int(pause * RATE), clip, 0.06 / float(clip.samples.std())))
        end = utterances[-1].end
    conversation = Conversation(tuple(utterances))
    with TARGET.open("wb") as file:
        encode(file, conversation.blocks(), "ogg", "libopus", bit_rate=32_000)
    write(conversation.reference(TARGET.stem), TARGET.with_suffix(".rttm"))


if __name__ == "__main__":
    main()
