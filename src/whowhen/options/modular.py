"""Options of the modular engine."""

from whowhen.options.declare import Section


class ModularOptions(Section):
    pass
