from .coordinator import run_in_slices as run_in_slices
from .extension import extend as extend
