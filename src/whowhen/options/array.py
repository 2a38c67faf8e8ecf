"""Options for recordings with several channels."""

import re

from pydantic import field_validator

from whowhen.options.declare import Section, option

_CHANNEL_OR_RANGE = re.compile(r"([0-9]{1,3})(?:-([0-9]{1,3}))?")


class ArrayOptions(Section):
    use: str | None = option(
        None, "The channels to use, counted from 1, such as 1 or 1,3-5. Default: all.", costly=True
    )
    wiener: bool = option(True, "Filter steady noise out of each microphone of an array.", costly=True)
    position_weight: float = option(
        0.3,
        "How much a talker's place counts beside their voice, for the neural engine with an array.",
        ge=0,
        lt=1,
        search=(0, 0.5),
    )

    @field_validator("use", mode="before")
    @classmethod
    def _channels_as_text(cls, value: object) -> str | None:
        if value is None:
            return None
        text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value).replace(" ", "")
        _channel_numbers(text)
        return text

    @property
    def chosen(self) -> list[int] | None:
        """The channels to use, counted from 0."""
        return None if self.use is None else [number - 1 for number in _channel_numbers(self.use)]


def _channel_numbers(text: str) -> list[int]:
    numbers: set[int] = set()
    for part in text.split(","):
        match = _CHANNEL_OR_RANGE.fullmatch(part)
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]):
            raise ValueError("give channels counted from 1, such as 1 or 1,3-5")
        numbers.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(numbers)
