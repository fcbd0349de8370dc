"""The names of PyMC's kernels. ppl's one kernel has the moves of both, and HMC."""


class IMH:
    """Independent Metropolis-Hastings, which ppl's jumps within a fitted mixture extend."""


class MH:
    """A random walk, which ppl replaces by HMC wherever there is a gradient."""
