from .chain import SavedChain as SavedChain
from .folder import Checkpoint as Checkpoint
from .saver import Saver as Saver
from .writers import Writers as Writers
