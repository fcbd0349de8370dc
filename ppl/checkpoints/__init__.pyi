from .identity import attach as attach, may_integrate as may_integrate
from .loading import load as load
