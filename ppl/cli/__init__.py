"""`python -m ppl`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

import ppl
from ppl.cli import cache, demo, doctor
from ppl_core.native import CannotCompileError

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    parser = argparse.ArgumentParser(prog="python -m ppl")
    parser.add_argument("--version", action="version", version=f"ppl {ppl.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="fit a hierarchical model and print its summary")
    commands.add_parser("doctor", help="check that this machine can compile and sample")
    cache_parser = commands.add_parser("cache", help="show or clear the cache of compiled code")
    cache_parser.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    options = parser.parse_args(arguments)
    try:
        if options.command == "cache":
            return cache.clear() if options.action == "clear" else cache.show()
        return demo.run() if options.command == "demo" else doctor.run()
    except CannotCompileError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
