from .identity import attach as attach
from .loading import load as load
