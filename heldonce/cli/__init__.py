from heldonce.cli.running import main

__all__ = ["main"]
