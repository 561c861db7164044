"""Deploys and deletes functions, for every API that can."""

from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count

from testbed.api.status import Change
from testbed.functions.package import Package
from testbed.functions.pooled_minimums import check_pool_holds
from testbed.functions.protocols import route_prefix
from testbed.functions.recipe import Recipe
from testbed.functions.validation import check_package
from testbed.scheduler.code_work import CodeWork
from testbed.scheduler.debugging import check_can_debug
from testbed.scheduler.responses import RefusedError
from testbed.scheduler.service import Scheduler
from testbed.scheduler.store import FunctionStore
from testbed.scheduling.core.outcomes import ErrorKind
from testbed.scheduling.core.specs import FunctionSpec
from testbed.util.errors import BadInputError, did_you_mean

TrialStep = Callable[[], Awaitable[None]]

FORMER_KEPT = 1000  # sets of variables, over all functions


class Deployments:
    """Keeps the stored functions and the running ones in step.

    Each method raises `RefusedError` or `BadInputError`, and then has changed nothing.
    """

    def __init__(self, scheduler: Scheduler, store: FunctionStore) -> None:
        self._scheduler = scheduler
        self._store = store
        self.code_work = CodeWork()
        self._generations = count()  # Each deploy gets the next number when it arrives.
        # The generations of the deploys that may still succeed, by function.
        self._under_way: dict[str, set[int]] = {}
        # Log lines outlast a deploy, so the values that they may hold are kept for masking.
        self._former_variables: deque[tuple[str, Mapping[str, str]]] = deque(maxlen=FORMER_KEPT)

    def get(self, name: str) -> Package:
        deployed = self._scheduler.packages
        if name not in deployed:
            raise RefusedError(ErrorKind.UNKNOWN_FUNCTION, did_you_mean("function", name, deployed))
        return deployed[name]

    def find(self, name: str) -> Package | None:
        return self._scheduler.packages.get(name)

    def variables_ever_of(self, name: str) -> list[Mapping[str, str]]:
        """The function's variables in each of its earlier deploys, and in its current one."""
        former = [variables for function, variables in self._former_variables if function == name]
        package = self.find(name)
        return [*former, package.env] if package else former

    def is_deploying(self, name: str) -> bool:
        return name in self._under_way

    async def deploy(self, package: Package, trial: TrialStep | None = None) -> FunctionSpec:
        """`trial` runs once the image is built, and can refuse the package."""
        name = package.name
        generation = next(self._generations)
        self._under_way.setdefault(name, set()).add(generation)
        try:
            spec = await self._check_package(package)
            self._scheduler.settings.placement_config.check(name, package.needs)
            self._check_no_conflicts(package, spec)
            self._supersede(name, generation)
            await self._build_and_store(package, spec, generation, trial)
        except RefusedError:
            # The caller may retry a failed build, and the retry would undo a later change.
            self._check_not_superseded(name, generation)
            raise
        finally:
            self._end_generations(name, {generation})
        self._remember_variables(name)
        self._scheduler.deploy(package, spec)
        self._scheduler.continuity.count_change(Change.DEPLOY)
        return spec

    def reconfigure(self, package: Package) -> None:
        """Change only settings that no container depends on, so that the containers stay warm."""
        check_package(package)
        has_new_minimum = package.min_containers != self.get(package.name).min_containers
        if has_new_minimum:
            self._check_minimums(package, package.spec())
        with storage_errors("store"):
            self._store.save(package)
        if has_new_minimum and self._scheduler.pool is not None:
            self._scheduler.pool.minimum_changed(package)
        self._scheduler.reconfigure(package)
        self._scheduler.continuity.count_change(Change.DEPLOY)

    def delete(self, name: str) -> None:
        self.get(name)  # This raises for an unknown function.
        with storage_errors("delete"):
            self._store.delete(name)
        self._remember_variables(name)
        self._scheduler.delete(name)
        self._under_way.pop(name, None)
        self._scheduler.continuity.count_change(Change.DELETION)

    def _remember_variables(self, name: str) -> None:
        package = self.find(name)
        if package and package.env and (name, package.env) not in self._former_variables:
            self._former_variables.append((name, package.env))

    def _check_routes_are_free(self, package: Package) -> None:
        wanted = set(map(route_prefix, package.routes))
        for other in self._scheduler.packages.values():
            for route in other.routes:
                if other.name != package.name and route_prefix(route) in wanted:
                    raise BadInputError(
                        f"the route {route} leads to {other.name}; deploy {other.name} without it, "
                        f"or delete {other.name}"
                    )

    def _check_minimums(self, package: Package, spec: FunctionSpec) -> None:
        """A function with no minimum is checked too, since others' may leave it no room."""
        scheduler = self._scheduler
        others = [other for other in scheduler.packages.values() if other.name != package.name]
        if not any(function.min_containers for function in [package, *others]):
            return
        cluster = scheduler.core.cluster
        if cluster.invokers:  # An empty cluster only waits for its invokers.
            invokers = [invoker.spec for invoker in cluster.invokers.values()]
            deployed = {name: function.spec for name, function in cluster.functions.items()}
            check = scheduler.settings.placement_config.minimum_check(invokers)
            check.check_change(deployed, spec)
        if scheduler.pool is not None:
            check_pool_holds(package, others)

    async def _check_package(self, package: Package) -> FunctionSpec:
        recipe, spec = await self.code_work.run(package.code_bytes, _check_and_describe, package)
        # Fill the cached property, so that this process need not read all the code again.
        vars(package)["recipe"] = recipe
        return spec

    def _check_no_conflicts(self, package: Package, spec: FunctionSpec) -> None:
        self._check_routes_are_free(package)
        self._check_minimums(package, spec)
        check_can_debug(self._scheduler, package)

    async def _build_and_store(
        self, package: Package, spec: FunctionSpec, generation: int, trial: TrialStep | None
    ) -> None:
        name = package.name
        pool = self._scheduler.pool
        try:
            if pool is None:
                await self._scheduler.invokers.builds.build_everywhere(package.recipe)
            else:
                await pool.reserve([(package, 0)])
            self._check_not_superseded(name, generation)
            if trial is not None:
                await trial()
            with storage_errors("store"), self._store.draft() as draft:
                await self.code_work.run(
                    package.code_bytes, self._store.write_draft, draft, package
                )
                self._check_not_superseded(name, generation)
                self._check_no_conflicts(package, spec)  # Another deploy may have ended meanwhile.
                self._store.adopt(name, draft)
        except BaseException:  # This includes a caller that hangs up.
            if pool is not None:
                pool.deploy_failed(package)
            raise

    # A deploy takes time, and a valid deploy or a delete that arrives meanwhile must win.

    def _supersede(self, name: str, generation: int) -> None:
        self._check_not_superseded(name, generation)
        earlier = {other for other in self._under_way[name] if other < generation}
        self._end_generations(name, earlier)

    def _check_not_superseded(self, name: str, generation: int) -> None:
        if generation not in self._under_way.get(name, ()):
            raise BadInputError(f"{name} was deployed again, or deleted, during this deploy")

    def _end_generations(self, name: str, generations: set[int]) -> None:
        remaining = self._under_way.pop(name, set()) - generations
        if remaining:
            self._under_way[name] = remaining


def _check_and_describe(package: Package) -> tuple[Recipe, FunctionSpec]:
    check_package(package)
    return package.recipe, package.spec()


@contextmanager
def storage_errors(verb: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RefusedError(ErrorKind.STORAGE_FAILED, f"cannot {verb} it: {error}") from None
