"""An operator's placement settings as a whole, from which the core creates its `Placer`."""

from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from testbed.scheduling.core.pod_spec import DEFAULT_PROFILE, Value
from testbed.scheduling.core.specs import InvokerSpec, Requirements
from testbed.scheduling.loading.user_files import read_code
from testbed.scheduling.placement.settings import Descheduling, Namespace, Pressure, Profile
from testbed.util.errors import BadInputError, did_you_mean

if TYPE_CHECKING:  # short commands read this file, and need no more of the core
    from testbed.scheduling.core.model import Cluster
    from testbed.scheduling.core.placement import FullPlacement
    from testbed.scheduling.core.placement_actions import PlacementActions
    from testbed.scheduling.placement.minimum_check import MinimumCheck


class PlacementConfig(Struct, frozen=True, omit_defaults=True):
    """The core's `PlacementFactory`. Its methods import late, to load numpy only when needed."""

    profiles: dict[Value, Profile] = {}
    namespaces: dict[Value, Namespace] = {}
    descheduler: Descheduling = Descheduling()
    pressure: Pressure | None = None

    @property
    def is_needed_from_start(self) -> bool:
        return bool(self.profiles or self.namespaces or self.descheduler.every)

    def create(self, cluster: "Cluster", actions: "PlacementActions") -> "FullPlacement":
        from testbed.scheduling.placement.placer import Placer

        return Placer(cluster, actions, self.profiles, self.namespaces, self.descheduler)

    def check(self, function: str, requirements: Requirements) -> None:
        """Refuse to deploy a function that names no known profile, or breaks a namespace's rule."""
        profile = requirements.scheduling.scheduler_name
        known = sorted({DEFAULT_PROFILE, *self.profiles})
        if profile not in known:
            raise BadInputError(f"{function}: {did_you_mean('schedulerName', profile, known)}")
        namespace = requirements.namespace
        rule = self.namespaces.get(namespace, Namespace()).rule_broken_by(requirements)
        if rule:
            raise BadInputError(f"{function} breaks a rule of namespace {namespace}: {rule}")

    def minimum_check(self, invokers: Sequence[InvokerSpec]) -> "MinimumCheck":
        from testbed.scheduling.placement.minimum_check import MinimumCheck

        return MinimumCheck(invokers, self.profiles, self.namespaces)

    def with_resolved_paths(self, folder: Path) -> Self:
        """A copy whose plug-in files can be found from outside `folder`.

        The files are also loaded, so that a mistake in one is reported before anything starts.
        """
        if not self.profiles:
            return self
        from testbed.scheduling.placement.profiles import build_plugins

        profiles = dict(self.profiles)
        for name, profile in self.profiles.items():
            if profile.plugins:
                profiles[name] = replace(profile, plugins=str(folder / profile.plugins))
            build_plugins(profiles[name], self.namespaces)
        return replace(self, profiles=profiles)

    def plugin_sources(self) -> dict[str, bytes]:
        """The contents of the plug-in files, by profile."""
        return {
            name: read_code(Path(profile.plugins))
            for name, profile in self.profiles.items()
            if profile.plugins
        }

    def digest(self) -> str:
        """A hash of the settings and of the plug-in files' contents, but not of their paths."""
        profiles = {name: replace(profile, plugins=None) for name, profile in self.profiles.items()}
        contents = [replace(self, profiles=profiles), self.plugin_sources()]
        return sha256(msgspec.json.encode(contents, enc_hook=str, order="sorted")).hexdigest()
