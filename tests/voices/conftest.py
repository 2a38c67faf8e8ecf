import numpy as np
import pytest
from recordings import clips, speaker_at

from whowhen.audio.encode import write_audio
from whowhen.synthesis.mixer import Style, converse


@pytest.fixture(scope="session")
def clip_of():
    """Write a voice's first sentence, which no episode uses."""

    def write(name, path):
        write_audio(path, clips()[name][0].samples)
        return path

    return write


@pytest.fixture(scope="session")
def episode():
    """Write a conversation of the voices' other sentences, and give its reference."""

    def write(names, path, seed=0):
        sentences = {name: clips()[name][1:] for name in names}
        style = Style(seconds=4 * len(names) + 4, overlap=0, replies=0, keep_talking=0)
        talk = converse(sentences, seed, style)
        write_audio(path, talk.samples())
        return talk.reference()

    return write


@pytest.fixture(scope="session")
def labels_of():
    """The label at the middle of each person's longest turn."""

    def labels(reference, result):
        longest = {who: spans[np.diff(spans).argmax()] for who, spans in reference.spans().items()}
        return {who: speaker_at(result, span.mean()) for who, span in longest.items()}

    return labels
