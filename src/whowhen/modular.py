"""The modular engine with stages of your own."""

import secrets
from functools import cached_property
from typing import Any

from whowhen.diarizer import ConfigLike, Diarizer
from whowhen.engines import Engine
from whowhen.engines.channels import ChannelEngine
from whowhen.engines.modular import ModularEngine
from whowhen.engines.modular.sound import Sound
from whowhen.engines.modular.stages import Stages
from whowhen.errors import UsageError

__all__ = ["ModularDiarizer", "Sound", "Stages"]


class ModularDiarizer(Diarizer):
    """A `Diarizer` in which each of `stages` replaces the stage that the options would choose."""

    def __init__(
        self, config: ConfigLike | None = None, *, stages: Stages | None = None, **options: Any
    ) -> None:
        options["engine"] = "modular"
        super().__init__(config, **options)
        self._stages = stages or {}
        for name, stage in self._stages.items():
            if name not in Stages.__annotations__:
                raise UsageError(
                    f"no stage is called {name!r}; there are {', '.join(Stages.__annotations__)}"
                )
            if not callable(stage):
                raise UsageError(
                    f"the {name} stage must be callable; to choose one of ours, set modular.{name}"
                )

    @cached_property
    def engine(self) -> Engine:
        if not self._stages:
            return super().engine
        return ChannelEngine(ModularEngine(self.options, **self._stages), self.options)

    @cached_property
    def recipe(self) -> str:
        """Code can change unseen, so a rerun skips nothing unless each stage has an `identity`."""
        known = all(hasattr(stage, "identity") for stage in self._stages.values())
        return super().recipe if known else super().recipe + secrets.token_hex(8)
