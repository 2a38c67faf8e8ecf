"""Options of the remote engine."""

from whowhen.options.declare import Section


class RemoteOptions(Section):
    pass
