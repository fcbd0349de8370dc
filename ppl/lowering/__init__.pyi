from . import debugging as debugging, functions as functions, profiling as profiling
