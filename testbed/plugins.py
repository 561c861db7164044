"""The public API for writing filters and scorers. docs/placement.md is its manual."""

from testbed.core.model import Function, Invoker
from testbed.placement.fleet import Fleet
from testbed.placement.plugin import Plugin, Rejections
from testbed.placement.roster import Mask, Numbers

__all__ = ["Fleet", "Function", "Invoker", "Mask", "Numbers", "Plugin", "Rejections"]
