import importlib

MODELS = {}


def example(build):
    MODELS[build.__name__] = build
    return build


def submodule(pm, path):
    """What `import pymc.<path>` gives, with the library's name changed."""
    return importlib.import_module(f"{pm.__name__}.{path}")


def backend(pm):
    """What `import pytensor` gives; ppl is its own back end."""
    return importlib.import_module("pytensor") if pm.__name__ == "pymc" else pm
