"""Where the public name `Minibatch` is found."""

from ppl.definition.minibatch import Minibatch as Minibatch
