from . import programs as programs
