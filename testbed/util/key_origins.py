"""Where each key of a document was set: on a line of its file, or by a flag."""

from dataclasses import dataclass, field
from pathlib import Path

from testbed.util.yaml_syntax import KeyPath


@dataclass
class KeyOrigins:
    path: Path
    lines: dict[KeyPath, int]
    flags: dict[KeyPath, str] = field(default_factory=dict)  # as typed, and in that order
    # Maps each flag that no longer sets anything to the later flag that replaced it.
    replaced_flags: dict[str, str] = field(default_factory=dict)

    def add_flag(self, keys: KeyPath, flag: str) -> None:
        covered = [earlier for earlier in self.flags if starts_with(earlier, keys)]
        for earlier_keys in covered:
            earlier_flag = self.flags.pop(earlier_keys)
            if earlier_flag != flag and earlier_flag not in self.flags.values():
                self.replaced_flags[earlier_flag] = flag
        self.flags[keys] = flag

    def flag_that_set(self, keys: KeyPath) -> str | None:
        for flag_keys, flag in reversed(self.flags.items()):
            is_inside_flag = starts_with(keys, flag_keys)
            was_created_by_flag = keys not in self.lines and starts_with(flag_keys, keys)
            if is_inside_flag or was_created_by_flag:
                return flag
        return None

    def was_set(self, keys: KeyPath) -> bool:
        """Whether the keys were written, in the file or as a flag's own key."""
        is_replaced = any(starts_with(keys[:-1], flag_keys) for flag_keys in self.flags)
        return keys in self.flags or (keys in self.lines and not is_replaced)

    def flags_within(self, *keys: str | int) -> list[str]:
        """The flags that set these keys, or anything inside them."""
        return [flag for flag_keys, flag in self.flags.items() if starts_with(flag_keys, keys)]

    def line_of(self, keys: KeyPath) -> int:
        """The line of these keys, or of the nearest parent that the file has."""
        while keys not in self.lines:
            keys = keys[:-1]
        return self.lines[keys]

    def describe(self, keys: KeyPath) -> str:
        """Gives "w.yaml:5: load.0.rate", or "--set load.0.rate=5"."""
        if self.flag_that_set(keys) or not keys:
            return self.locate(keys)
        return f"{self.locate(keys)}: {join_keys(keys)}"

    def locate(self, keys: KeyPath) -> str:
        return self.flag_that_set(keys) or f"{self.path}:{self.line_of(keys)}"


def starts_with(keys: KeyPath, prefix: KeyPath) -> bool:
    return keys[: len(prefix)] == prefix


def join_keys(keys: KeyPath) -> str:
    return ".".join(str(key) for key in keys)
