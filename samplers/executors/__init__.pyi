from .choice import check_executor as check_executor, workers_of as workers_of
from .coordinator import run_in_slices as run_in_slices
from .extension import extend as extend
from .pool import Pool as Pool
from .signals import StopRequests as StopRequests
from .worker import portable as portable
