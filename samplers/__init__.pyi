from .engine import LoadedJob as LoadedJob
from .job import ChainState as ChainState, Job as Job, NoStartingPointError as NoStartingPointError
from .library import prefetch as prefetch
from .progress import Progress as Progress
from .result import Draws as Draws, Result as Result, Slice as Slice, Trace as Trace
from .run import check_resources as check_resources, sample as sample
from .settings import HMC as HMC, NUTS as NUTS, Settings as Settings
