"""Options that the remote and gemini engines share. None of them changes what a service answers."""

from typing import Any

from pydantic import field_validator

from whowhen.options.declare import Section, option

_ENGINES = ("neural", "gmm", "modular", "remote", "gemini")
_WEEK = 7 * 24 * 3600


def call_option(default: Any, help: str, **limits: Any) -> Any:
    """An option of how a service is called: fixed for the life of a `Diarizer`, and kept out of results."""
    return option(default, help, costly=True, recorded=False, **limits)


class ServiceOptions(Section):
    fallback: str | None = call_option(
        None, "Engines to try in turn if the service fails, such as neural or neural,gemini. Default: none."
    )
    deadline: float = call_option(
        210.0, "Seconds for one recording, with all its waits and attempts.", gt=0, le=_WEEK
    )
    deadline_per_minute: float = call_option(6.0, "Further seconds for each minute of audio.", ge=0, le=3600)
    attempts: int = call_option(3, "How often a recording is sent, at most.", ge=1, le=100)
    backoff: float = call_option(5.0, "Seconds before the second attempt. Each later wait doubles.", ge=0)
    cooldown: float = call_option(300.0, "Seconds for which a failing service is left alone.", ge=0)

    @field_validator("fallback", mode="before")
    @classmethod
    def _engines_as_text(cls, value: object) -> str | None:
        text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value or "")
        names = text.lower().replace(",", " ").split()
        if not set(names) <= set(_ENGINES):
            raise ValueError(f"name engines, out of {', '.join(_ENGINES)}")
        return ",".join(names) or None

    @property
    def fallbacks(self) -> list[str]:
        return self.fallback.split(",") if self.fallback else []
