"""One outside system a module."""

from heldonce.adapters.quiet import configure_frameworks

configure_frameworks()
