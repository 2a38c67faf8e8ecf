"""Adapting the neural engine to a language or a room."""

from whowhen.training.adapt.outcome import Adapted
from whowhen.training.adapt.workflow import adapt

__all__ = ["Adapted", "adapt"]
