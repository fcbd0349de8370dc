from .saving import load as load, save as save
