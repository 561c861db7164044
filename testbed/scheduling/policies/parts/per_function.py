"""What a policy keeps about each function, for as long as that deployment lasts."""

from collections.abc import Callable
from typing import Generic, TypeVar

from testbed.scheduling.core.model import Function

T = TypeVar("T")


class PerFunction(Generic[T]):
    """One value for each function. It starts afresh at a redeploy, since new code may differ.

    Policies are not told of deletions. So whenever the table has doubled in size, it drops the
    values of deleted functions.
    """

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[str, T] = {}
        self._owners: dict[str, Function] = {}
        self._size_after_pruning = 0

    def of(self, function: Function) -> T:
        """A retired function shares the value of its successor."""
        name = function.spec.name
        if self._owners.get(name) is function:
            if name in self._values:  # the usual case is spared a call
                return self._values[name]
        elif not function.retired:
            self._set_owner(function)
        return self.named(name)

    def named(self, name: str) -> T:
        """For observers, since a record gives only the name."""
        if name not in self._values:
            self._values[name] = self._make()
        return self._values[name]

    def _set_owner(self, function: Function) -> None:
        name = function.spec.name
        if name in self._owners:
            self._values.pop(name, None)
        self._owners[name] = function
        if len(self._owners) > 2 * self._size_after_pruning:
            self._drop_deleted()

    def _drop_deleted(self) -> None:
        for name, owner in list(self._owners.items()):
            if owner.retired and not owner.containers:
                del self._owners[name]
                self._values.pop(name, None)
        self._size_after_pruning = len(self._owners)
