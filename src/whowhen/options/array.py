"""Options for recordings with several channels."""

from whowhen.options.declare import Section


class ArrayOptions(Section):
    pass
