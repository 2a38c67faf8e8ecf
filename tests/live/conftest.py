import pytest
from recordings import talk


@pytest.fixture(scope="session")
def dialogue():
    """About twelve seconds of a man and a woman: 16-bit samples, and their reference."""
    conversation = talk(seconds=11)
    return (conversation.samples() * 32767).astype("<i2"), conversation.reference()


@pytest.fixture(scope="session")
def solo(diarizer, dialogue):
    """The steps of a stream that gets the dialogue in one packet."""
    from whowhen.live import LiveStream

    stream = LiveStream(diarizer)
    return [*stream.steps(dialogue[0]), *stream.steps(None)]
