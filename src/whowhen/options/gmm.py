"""Options of the GMM-HMM engine."""

from whowhen.options.declare import Section


class GmmOptions(Section):
    pass
