"""`--label OLD=NEW`, which shows a policy or a swept value under another name.

A report renames a copy of its result in memory, so the stored result keeps its names.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from testbed.util.errors import BadInputError
from testbed.util.text import format_list, one_line

MAX_LISTED = 12


@dataclass(frozen=True)
class Labels:
    """The name to show for each label that a result has."""

    names: Mapping[str, str]

    @classmethod
    def parse(cls, options: Sequence[str], stored_labels: Iterable[str]) -> Self:
        labels = list(dict.fromkeys(stored_labels))
        renamed: dict[str, str] = {}
        for option in options:
            old, new = _split(option, labels)
            if old in renamed:
                raise BadInputError(f"--label renames {old!r} twice")
            renamed[old] = new
        names = {label: renamed.get(label, label) for label in labels}
        for name, count in Counter(names.values()).items():
            if count > 1:
                same = format_list(repr(label) for label in labels if names[label] == name)
                raise BadInputError(f"--label would give {same} the same name, {name!r}")
        return cls(names)

    def of(self, label: str) -> str:
        return self.names.get(label, label)

    def in_sentence(self, sentence: str) -> str:
        """Renames the labels that stand as whole words in a stored sentence, such as a warning."""
        longest_first = sorted(self.names, key=len, reverse=True)
        any_label = "|".join(map(re.escape, longest_first))
        whole_label = rf"(?<!\S)(?:{any_label})(?=[,.]?(?:\s|$))"
        return re.sub(whole_label, lambda match: self.of(match[0]), sentence)


def _split(option: str, labels: list[str]) -> tuple[str, str]:
    """Both sides may hold `=`, so OLD is the longest label that the option begins with."""
    matches = [label for label in labels if f"{option}=".startswith(f"{label}=")]
    if not matches:
        known = format_list(map(repr, labels), most=MAX_LISTED, word="or")
        raise BadInputError(f"--label {option!r}: write OLD=NEW, where OLD is {known}")
    old = max(matches, key=len)
    new = one_line(option[len(old) + 1 :].strip())
    if not new:
        raise BadInputError(f"--label {option!r} has no new name; write {old}=NEW")
    return old, new
