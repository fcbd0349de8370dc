from . import blocks as blocks, programs as programs
