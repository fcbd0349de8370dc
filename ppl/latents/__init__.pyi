from . import integration as integration
