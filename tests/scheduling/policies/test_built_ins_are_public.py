"""A user could have written each built-in policy, with `testbed.policy` and its manual alone."""

import ast
import re
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from random import Random

import pytest

import testbed.policy
from testbed.policy import ContainerRecord, Phase, RequestRecord
from testbed.scheduling import policies
from testbed.scheduling.core import model
from testbed.scheduling.core.outcomes import Origin
from testbed.scheduling.core.specs import FunctionSpec, InvokerSpec
from testbed.scheduling.loading.read_only import ReadOnlyView, target_of
from testbed.scheduling.loading.sources import BUILT_IN_POLICIES
from tests.scheduling.rig import Rig

FOLDER = Path(policies.__file__).parent
MANUAL = (FOLDER.parents[2] / "docs/extending.md").read_text()


def module_name(file):
    parts = file.relative_to(FOLDER).with_suffix("").parts
    return ".".join([policies.__name__, *parts]).removesuffix(".__init__")


FILES = {module_name(file): file for file in sorted(FOLDER.rglob("*.py"))}
# What policies take from these must be public. Any other file here is some policy's own helper.
SHARED = {
    f"{policies.__name__}.parts.{name}" for name in ("keep", "per_function", "place", "scale")
}


def file_stem(module):
    return module.replace(".", "_")


class AsUsersFile(ast.NodeTransformer):
    """Imports from `testbed.policy`, and from copies of the policy's helpers beside the file."""

    def __init__(self, module):
        self.package = import_module(module).__package__

    def visit_Import(self, node):
        assert not any(alias.name.startswith("testbed") for alias in node.names)
        return node

    def visit_ImportFrom(self, node):
        source = resolve_name("." * node.level + (node.module or ""), self.package)
        if not source.startswith("testbed"):
            return node
        lines = [self.import_line(source, alias.name, alias.asname) for alias in node.names]
        return ast.parse("\n".join(lines)).body

    def import_line(self, source, name, alias):
        alias = alias or name
        if f"{source}.{name}" in FILES.keys() - SHARED:
            return f"import {file_stem(f'{source}.{name}')} as {alias}"
        if source in FILES.keys() - SHARED:
            return f"from {file_stem(source)} import {name} as {alias}"
        value = getattr(import_module(source), name)
        if isinstance(value, Phase):
            return f"from testbed.policy import Phase; {alias} = Phase.{value.name}"
        assert name in testbed.policy.__all__, f"{source}.{name} is not public"
        assert getattr(testbed.policy, name) is value
        return f"from testbed.policy import {name} as {alias}"


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    """A folder in which a user has a copy of each built-in policy's files."""
    folder = tmp_path_factory.mktemp("copies")
    for module in FILES.keys() - SHARED:
        tree = AsUsersFile(module).visit(ast.parse(FILES[module].read_text()))
        (folder / f"{file_stem(module)}.py").write_text(ast.unparse(tree))
    return folder


def documented(kind):
    """The names in the manual's rows for a type."""
    rows = re.findall(rf"^\| `{kind.__name__}`[^|]*\|(.*)", MANUAL, re.MULTILINE)
    spans = re.findall(r"`([\w.]+)", " ".join(rows))
    return {name for span in spans for name in span.split(".")}


def decisions_of(label):
    """The records of a crowded cluster that has bursts, lulls, shared containers and chains."""
    rig = Rig(label, invokers=2, slots=3)
    rig.deploy("g", 256)
    rig.deploy("h", concurrency=2)
    random = Random(1)
    for _ in range(40):
        for _ in range(random.choice([0, 1, 1, 5])):
            rig.arrive(random.choice("ffgh"))
        rig.settle(random.choice([0.06, 0.06, 0.3, 2]))
        running = [request for request in rig.cluster.requests.values() if request.start]
        if running and random.random() < 0.3:
            rig.arrive("h", origin=Origin.FUNCTION, parent=running[0].id, is_async=True)
        for request in running[random.randrange(2) :]:
            rig.finish(request.container.id, rig.now - request.ran_at, request=request.id)
        if not rig.cluster.requests:
            rig.settle(random.choice([0, 15, 130]))
    assert rig.core.fault is None
    assert sum(outcome == "ok" for outcome in rig.outcomes().values()) > 20
    return rig.records


@pytest.mark.parametrize("name", BUILT_IN_POLICIES)
def test_a_copy_decides_alike_and_reads_only_what_is_documented(name, copies, monkeypatch):
    factory = BUILT_IN_POLICIES[name]
    file = copies / "mine.py"
    file.write_text(f"from {file_stem(factory.__module__)} import {factory.__name__} as policy")
    reads = set()
    read = ReadOnlyView.__getattr__

    def note_and_read(view, attribute):
        reads.add((type(target_of(view)), attribute))
        return read(view, attribute)

    monkeypatch.setattr(ReadOnlyView, "__getattr__", note_and_read)
    assert decisions_of(str(file)) == decisions_of(name)

    of_model = [(kind, name) for kind, name in reads if kind.__module__ == model.__name__]
    assert of_model
    assert [
        f"{kind.__name__}.{name}" for kind, name in of_model if name not in documented(kind)
    ] == []


@pytest.mark.parametrize(
    ("variable", "kinds", "rows"),
    [
        ("spec", [FunctionSpec, InvokerSpec], [model.Function, model.Invoker]),
        ("record", [RequestRecord, ContainerRecord], [RequestRecord, ContainerRecord]),
        *[
            (kind.__name__.lower(), [kind], [kind])
            for kind in (
                model.Cluster,
                model.Function,
                model.Invoker,
                model.Queue,
                model.Container,
                model.Request,
            )
        ],
    ],
)
def test_the_source_names_only_documented_attributes(variable, kinds, rows):
    """This finds what the test above cannot: reads of specs and records, and rare branches."""
    source = "\n".join(file.read_text() for file in FILES.values())
    named = set(re.findall(rf"\b{variable}\.(\w+)", source))
    existing = {name for name in named if any(hasattr(kind, name) for kind in kinds)}
    assert existing
    assert existing - set().union(*map(documented, rows)) == set()


def test_the_manual_has_every_public_name():
    missing = [name for name in testbed.policy.__all__ if not re.search(rf"\b{name}\b", MANUAL)]
    assert missing == []
