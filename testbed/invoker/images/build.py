"""Builds a recipe's Docker image in layers: a base, the runtime, any packages, and any relay.

Each layer's tag is a digest of its inputs. So nothing is built twice, and an upgrade builds anew.
"""

import json
import os
import platform
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO

from docker import APIClient
from docker.errors import NotFound
from requests import RequestException

from testbed.functions.recipe import NO_RUNTIME, REQUIREMENTS_FILE, Recipe
from testbed.functions.runtimes import PYTHON, runtimes
from testbed.invoker.dockerd.traits import CONTAINERD, Traits, image_architecture
from testbed.invoker.images import host_root, host_system, host_venv, relay_layer
from testbed.invoker.images.archive import ArchiveContents, archive_of
from testbed.invoker.images.builders import build_classic, build_with_buildkit, check_progress
from testbed.invoker.images.host import OWN_PYTHON_VERSION, HostProgram, find_on_host, program_for
from testbed.invoker.images.pip import MAKE_VENV, install_in_container, install_on_host
from testbed.invoker.images.shared_cache import build_lock, short_digest

BASE_IMAGE_VARIABLE = "TESTBED_BASE_IMAGE"
RELAY_REPOSITORY = "testbed-relay"
VENV = PurePosixPath("/opt/testbed/venv")
# The runtime is started by the name python3, which now leads to the virtual environment.
PACKAGES_DOCKERFILE = """\
ARG BASE
FROM $BASE
ADD packages.tar {unpack_in}
ENV VIRTUAL_ENV={venv} PATH={venv}/bin:$PATH
"""


@dataclass(frozen=True)
class BuiltImage:
    base: str
    image: str


class ImageBuilder:
    """Holds one recipe, and a client for the daemon that is to have its image."""

    def __init__(
        self,
        api: APIClient,
        traits: Traits,
        recipe: Recipe,
        labels: dict[str, str],
        announce: Callable[[str], None],
    ) -> None:
        self._api = api
        self._traits = traits
        self._recipe = recipe
        self._runtime = runtimes()[recipe.runtime or PYTHON]
        self._labels = labels  # for the container that runs pip
        self._announce = announce
        self._host_problem = ""  # why this machine's interpreter was passed over
        self._is_default_python = recipe.runtime == PYTHON and not recipe.version

    def build(self) -> BuiltImage:
        """Build whichever layers the daemon lacks. docker-py's errors pass through.

        The base is the one that the user chose, or else this machine's interpreter if that works
        in a container, or else the language's official image.
        """
        chosen_base = self._chosen_base()
        host = None
        if not chosen_base and self._can_run_host_programs():
            host = find_on_host(self._recipe)
        with build_lock(self._recipe):
            base = self._try_host_base(host) if host else None
            if base is None:
                host = None
                base = self._pull_base(chosen_base or self._official_base())
            image = base
            if self._recipe.runtime != NO_RUNTIME:
                image = self._add_runtime(image)
            if self._recipe.requirements:
                image = self._add_packages(image, host, base)
            if self._recipe.has_relay:
                image = self._add_relay(image)
        return BuiltImage(base, image)

    def failure_advice(self) -> str:
        """Say what the user can do about a build that failed."""
        return self._host_problem + self._remedy()

    def _remedy(self) -> str:
        if self._recipe.runtime == NO_RUNTIME:
            return f"{self._recipe.base} must be an image that this engine has or can pull."
        usable = f"an image with {self._runtime.program} that this engine has or can pull"
        if self._recipe.base:
            return f"{self._recipe.base} must be {usable}."
        if self._is_default_python:
            return f"Set {BASE_IMAGE_VARIABLE} to {usable}."
        return f"Put {program_for(self._recipe)} on the path of `testbed up`, or choose {usable}."

    # The base

    def _chosen_base(self) -> str:
        if self._recipe.base:
            return self._recipe.base
        if self._is_default_python:
            return os.environ.get(BASE_IMAGE_VARIABLE, "")
        return ""

    def _official_base(self) -> str:
        version = self._recipe.version or self._runtime.version or OWN_PYTHON_VERSION
        return self._runtime.official_image.format(version=version)

    def _can_run_host_programs(self) -> bool:
        libc, _ = platform.libc_ver()  # Only glibc's ldd and ldconfig can list what a base needs.
        host_architecture = image_architecture(platform.machine())
        return libc == "glibc" and self._traits.architecture == host_architecture

    def _try_host_base(self, host: HostProgram) -> str | None:
        """Return None if the base cannot be made, or if its interpreter does not start."""
        try:
            base = self._import_base(host)
            self._add_runtime(base)  # This build runs the interpreter.
        except RequestException:  # The daemon has failed, and would fail a pull as well.
            raise
        except OSError as error:
            self._host_problem = f"No base can be made from {host.program}: {error}\n"
            self._announce(self._host_problem.strip())
            return None
        return base

    def _import_base(self, host: HostProgram) -> str:
        repository = f"testbed-host-{self._runtime.name}"
        tag = host_root.fingerprint(host)
        base = f"{repository}:{tag}"
        if not self._has_image(base):
            self._announce(f"Making a base image from this machine's {host.title}")
            changes = [f"ENV {key}={value}" for key, value in host_system.ENVIRONMENT.items()]
            files = host_root.root_filesystem(host, self._runtime.program)
            with archive_of(files) as archive:
                progress = self._api.import_image_from_data(archive, repository, tag, changes)
            check_progress(json.loads(line) for line in progress.splitlines())
        return base

    def _pull_base(self, base: str) -> str:
        if not self._has_image(base):
            self._announce(f"Pulling {base}")
            progress = self._api.pull(base, stream=True, decode=True)
            check_progress(progress)
        base_platform = self._platform_of(base)
        if base_platform != self._traits.platform:
            self._announce(
                f"warning: {base} is for {base_platform}, so it runs only under emulation, if at "
                f"all; choose an image for {self._traits.platform}"
            )
        return base

    # The layers on top

    def _add_runtime(self, base: str) -> str:
        context = {
            PurePosixPath("/", name): (self._runtime.folder / name).read_bytes()
            for name in ("Dockerfile", *self._runtime.image_files)
        }
        base_id: str = self._api.inspect_image(base)["Id"]  # type: ignore[no-untyped-call]
        tag = self._tag_for(base_id.encode(), *context.values())
        if not self._has_image(tag):
            self._announce(f"Building the runtime's image on {base}")
            self._docker_build(tag, base, context)
        return tag

    def _add_packages(self, runtime_image: str, host: HostProgram | None, base: str) -> str:
        # A tar made in a container holds only the virtual environment. One made on this machine
        # also holds shared libraries, so it is unpacked at the root.
        unpack_in = "/" if host else f"{VENV.parent}/"
        dockerfile = PACKAGES_DOCKERFILE.format(unpack_in=unpack_in, venv=VENV).encode()
        inputs = [runtime_image.encode(), self._recipe.key.encode(), dockerfile]
        tag = self._tag_for(*inputs, MAKE_VENV.read_bytes(), Path(host_venv.__file__).read_bytes())
        if self._has_image(tag):
            return tag
        self._announce(f"Installing {REQUIREMENTS_FILE}")
        requirements = self._recipe.requirements
        with TemporaryDirectory(prefix="testbed-build-") as folder:
            packages_tar = Path(folder, "packages.tar")
            with packages_tar.open("wb") as output:
                if host is None:
                    install_in_container(
                        self._api, self._traits, base, requirements, VENV, self._labels, output
                    )
                else:
                    self._install_on_host(host, Path(folder, "venv").resolve(), output)
            context: ArchiveContents = {
                PurePosixPath("/Dockerfile"): dockerfile,
                PurePosixPath("/packages.tar"): packages_tar,
            }
            self._docker_build(tag, runtime_image, context)
        return tag

    def _add_relay(self, base: str) -> str:
        details = self._api.inspect_image(base)  # type: ignore[no-untyped-call]
        keeps_user = self._recipe.is_whole_image
        bundle = self._bundle_relay()
        if self._needs_buildkit(base):
            # Without a platform, BuildKit would look for a bundle of the base's architecture.
            bundle = f"--platform={self._platform_of(bundle)} {bundle}"
        context = relay_layer.layer_context(bundle, details["Config"], keeps_user)
        tag = f"{RELAY_REPOSITORY}:{short_digest(details['Id'].encode(), *context.values())}"
        if not self._has_image(tag):
            self._announce(f"Adding the relay to {base}")
            self._docker_build(tag, base, context)
        return tag

    def _bundle_relay(self) -> str:
        """Return an image that has the relay's folder, for other images to copy."""
        builder = ImageBuilder(self._api, self._traits, Recipe(), self._labels, self._announce)
        python = builder.build().image
        context = relay_layer.bundle_context()
        tag = f"{RELAY_REPOSITORY}:{short_digest(python.encode(), *context.values())}"
        if not self._has_image(tag):
            self._docker_build(tag, python, context)
        return tag

    def _install_on_host(self, host: HostProgram, venv: Path, output: IO[bytes]) -> None:
        install_on_host(host.program, self._recipe.requirements, venv)
        with archive_of(host_venv.relocate(venv, VENV)) as archive:
            shutil.copyfileobj(archive, output)

    def _tag_for(self, *inputs: bytes) -> str:
        return f"testbed-{self._runtime.name}:{short_digest(*inputs)}"

    def _has_image(self, image: str) -> bool:
        try:
            self._api.inspect_image(image)  # type: ignore[no-untyped-call]
        except NotFound:
            return False
        return True

    def _platform_of(self, image: str) -> str:
        details = self._api.inspect_image(image)  # type: ignore[no-untyped-call]
        return f"linux/{details['Architecture']}"

    def _needs_buildkit(self, base: str) -> bool:
        """On the containerd store, the classic builder cannot build on a foreign image."""
        is_foreign = self._platform_of(base) != self._traits.platform
        return is_foreign and self._traits.store == CONTAINERD

    def _docker_build(self, tag: str, base: str, context: ArchiveContents) -> None:
        with archive_of(context) as archive:
            if self._needs_buildkit(base):
                build_with_buildkit(self._api, archive, tag, base, self._platform_of(base))
            else:
                build_classic(self._api, archive, tag, base)
