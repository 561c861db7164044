"""Sizes the heap of a garbage-collected runtime by its function's memory limit.

Node.js cannot tell how much memory it may use, and would be killed before it collected its garbage.
"""

from testbed.functions.package import ContainerSpec, Package
from testbed.functions.recipe import NO_RUNTIME
from testbed.functions.runtimes import runtimes
from testbed.util.constants import MIB

INTERPRETER_MIB = 16  # what Node.js needs outside its heap
HEAP_SHARE = 0.9  # The rest is for the collector's own tables, and for buffers.
MIN_HEAP_MIB = 16
YOUNG_SHARE = 1 / 64
MAX_YOUNG_MIB = 16  # V8's own default
YOUNG_COPIES = 3  # V8's young generation takes three times the size of one semi-space.


def heap_variables(spec: ContainerSpec) -> dict[str, str]:
    """Return the variables that the function's interpreter must start with."""
    if spec.recipe.runtime == NO_RUNTIME:
        return {}
    memory_mib = spec.memory / MIB
    young_mib = min(max(1, int(memory_mib * YOUNG_SHARE)), MAX_YOUNG_MIB)
    free_mib = memory_mib - INTERPRETER_MIB - YOUNG_COPIES * young_mib
    heap_mib = max(MIN_HEAP_MIB, int(free_mib * HEAP_SHARE))
    templates = runtimes()[spec.recipe.runtime].heap_variables
    return {
        name: template.format(heap_mib=heap_mib, young_mib=young_mib)
        for name, template in templates.items()
    }


def with_heap_variables(package: Package) -> dict[str, str]:
    """Return all the function's variables. Its own options come last, so that they win."""
    variables = dict(package.env)
    for name, options in heap_variables(package.container_spec).items():
        variables[name] = f"{options} {variables.get(name, '')}".strip()
    return variables
