"""Options of the gemini engine."""

from whowhen.options.declare import Section


class GeminiOptions(Section):
    pass
