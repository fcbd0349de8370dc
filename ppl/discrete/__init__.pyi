from . import steps as steps, treatment as treatment
