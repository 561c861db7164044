"""The commands that manage a testbed: `up`, `status`, `env`, `down` and `doctor`."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from testbed.cli.options import (
    EngineOption,
    GatewayPortOption,
    JsonFlag,
    PlatformOption,
    PolicyOption,
    SchedulerSeedOption,
    StemCellsOption,
)
from testbed.cli.output import notify, print_json, warn
from testbed.cli.preflight import prepare_engine
from testbed.util.constants import (
    DEFAULT_PORT,
    DEFAULT_SEED,
    MAX_LOCAL_INVOKERS,
    MAX_PORT,
    EngineKind,
)
from testbed.util.errors import BadInputError, UnavailableError, UserFacingError
from testbed.util.text import format_list

if TYPE_CHECKING:
    from testbed.api.client import Client
    from testbed.api.status import Status
    from testbed.local.testbed import LocalTestbed, TestbedConfig
    from testbed.workload.schema import ClusterEntry


def up(
    file: Annotated[
        str | None,
        typer.Argument(
            metavar="[FILE]", help="A workload: its cluster is started and its functions deployed."
        ),
    ] = None,
    invokers: Annotated[
        int | None,
        typer.Option(
            min=1, max=MAX_LOCAL_INVOKERS, metavar="N", help="How many to start.", show_default="4"
        ),
    ] = None,
    invoker_memory: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="The memory of each invoker.", show_default="1Gi"),
    ] = None,
    policy: PolicyOption = None,
    platform: PlatformOption = None,
    engine: EngineOption = EngineKind.DOCKER,
    stem_cells: StemCellsOption = None,
    seed: SchedulerSeedOption = DEFAULT_SEED,
    port: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=MAX_PORT,
            metavar="N",
            help="The port for callers. 0 takes a free one.",
            show_default=f"{DEFAULT_PORT}, if free",
        ),
    ] = None,
    gateway_port: GatewayPortOption = None,
    foreground: Annotated[
        bool, typer.Option("--foreground", help="Keep running, and stop the testbed on Ctrl-C.")
    ] = False,
) -> None:
    """Start a scheduler and its invokers.

    Examples:
      testbed up
      testbed up --invokers 2 --invoker-memory 2Gi --policy cas
      testbed up --platform hosts --invokers 20
      testbed up examples
    """
    from testbed.api.client import WaitTimeoutError
    from testbed.cli.testbed_options import TestbedOptions
    from testbed.local.footprint import Footprint, available_memory, check_fits
    from testbed.local.testbed import LocalTestbed, TestbedConfig
    from testbed.system.home import Home
    from testbed.workload.machines import emulation_of

    options = TestbedOptions(file, policy, stem_cells, platform)
    cluster = _resize_cluster(options.cluster, invokers, invoker_memory)
    engine_setup = prepare_engine(engine, cluster)
    config = TestbedConfig(
        cluster=cluster,
        policy=options.policy,
        engine=engine_setup,
        seed=seed,
        port=port,
        gateway_port=gateway_port,
        dies_with_parent=foreground,
        placement_config=options.placement_config,
        emulation=emulation_of(cluster, options.platform_costs),
    )

    testbed = LocalTestbed(Home.default())
    with testbed.locked():
        was_up = testbed.is_up()
        if not was_up:
            if config.emulation:
                footprint = Footprint(len(cluster.all_invokers()))
                check_fits(footprint, available_memory(engine_setup.info), flag="--invokers ")
            testbed.start(config)
        with testbed.client() as client:
            running = client.status()
            # A second `up` is harmless if it asks for what is running already.
            if was_up and (foreground or not _matches_config(running, config)):
                raise BadInputError(
                    f"a testbed is up at {client.url} already, with other settings; "
                    "`testbed down` stops it, and another TESTBED_HOME runs a second one"
                )
            replaced = client.deploy_changed(options.packages)
            if cluster.stem_cells or config.has_pool:
                try:
                    client.wait_for_launches()
                except WaitTimeoutError as error:
                    warn(f"{error}, so the first calls may wait for them")

    for name in replaced:
        warn(f"{file} has replaced the function {name} that was deployed")
    _warn_if_commands_go_elsewhere(client)
    state = "already up" if was_up else "up"
    print(f"The testbed is {state} at {client.url}")
    print(f"Gateway: {running.gateway_url}")
    print(f"Dashboard: {client.dashboard_url}")
    print(f"Engine: {engine} at {engine_setup.info.endpoint}")
    if config.emulation:
        print(f"Platform: {config.emulation.platform}, with emulated launches")
    if options.packages:
        print(f"Functions: {format_list(package.name for package in options.packages)}")
    print(f"Policy: {options.policy}. Invokers: {len(cluster.all_invokers())}.", flush=True)
    if foreground:
        _wait_in_foreground(testbed)


def status(
    as_json: JsonFlag = False,
    watch: Annotated[
        bool, typer.Option("--watch", help="Show rate, latency and cold starts live, until Ctrl-C.")
    ] = False,
) -> None:
    """Show the invokers, the functions and their containers.

    Examples:
      testbed status --watch
    """
    from testbed.api.client import Client

    if watch and as_json:
        raise BadInputError("--json prints one document, so it cannot go with --watch")
    with Client.from_environment() as client:
        if as_json:
            print_json(client.status())
            return

        from testbed.report.terminal.console import make_console
        from testbed.report.terminal.status import show_status
        from testbed.report.terminal.watch import watch_status

        if watch:
            watch_status(make_console(), client.live_view)
        else:
            show_status(make_console(), client.status())
            print(f"\nDashboard: {client.dashboard_url}")


def env(as_json: JsonFlag = False) -> None:
    """Print the variables that point other tools at this testbed.

    In a shell, eval "$(testbed env)" sets them. They hold the token, which each `up` changes.

    Examples:
      testbed env
      testbed env --json
    """
    import shlex

    from testbed.api.client import Client
    from testbed.api.tls.trust import TlsError
    from testbed.api.variables import variables_for_tools
    from testbed.system.home import Home, has_join_token

    try:
        with Client.from_environment() as client:
            variables = variables_for_tools(client)
    except TlsError:
        raise
    except UserFacingError:  # The variables may be from before the last `up`.
        home = Home.default()
        running = home.running()
        if running is None or running.has_died:
            raise
        stale = "TESTBED_JOIN" if has_join_token() else "TESTBED_URL or TESTBED_TOKEN"
        warn(f"{stale} is out of date; these are for {running.url}")
        with Client(running.url, home.token()) as client:
            variables = variables_for_tools(client)
    if as_json:
        print_json(variables)
        return
    for name, value in variables.items():
        print(f"export {name}={shlex.quote(value)}")


def down() -> None:
    """Stop the testbed and remove its containers.

    Deployed functions come back with the next `up`.

    Examples:
      testbed down
    """
    from testbed.local.testbed import LocalTestbed
    from testbed.system.home import Home

    testbed = LocalTestbed(Home.default())
    with testbed.locked():
        was_up = testbed.home.running() is not None
        testbed.stop()
    print("The testbed is down." if was_up else "No testbed is up.")
    url = os.environ.get("TESTBED_URL")
    if url and not was_up:
        notify(f"`down` stops only what `up` started in this home, which is not the one at {url}.")


def doctor(engine: EngineOption = EngineKind.DOCKER) -> None:
    """Check that this machine can run functions.

    Examples:
      testbed doctor
    """
    from testbed.local.doctor import run_diagnostics
    from testbed.system.limits import low_limit_warnings

    warn(*low_limit_warnings())
    for name, details in run_diagnostics(engine, notify):
        print(f"ok  {name:<9} {details}", flush=True)


def _resize_cluster(
    cluster: "ClusterEntry", invokers: int | None, memory: str | None
) -> "ClusterEntry":
    from msgspec.structs import replace

    from testbed.util.quantities import Size
    from testbed.workload.loader import check_cluster

    if isinstance(cluster.invokers, list) and (invokers or memory):
        raise BadInputError("the file lists its invokers one by one; change them there")
    resized = replace(
        cluster,
        invokers=invokers or cluster.invokers,
        memory=Size.parse(memory) if memory else cluster.memory,
    )
    check_cluster(resized)
    return resized


def _matches_config(status: "Status", config: "TestbedConfig") -> bool:
    """Whether the running testbed is the one that `config` would start."""
    from testbed.workload.run_plan import policy_was_edited
    from testbed.workload.schema import InvokerEntry

    # Both sides pass through `from_attributes`, which drops what need not match, such as images.
    running_invokers = {
        invoker.name: InvokerEntry.from_attributes(invoker.name, invoker.memory, invoker.traits)
        for invoker in status.invokers
        if invoker.is_local
    }
    wanted_invokers = {
        entry.name: InvokerEntry.from_attributes(entry.name, entry.memory, entry.attributes())
        for entry in config.cluster.all_invokers()
    }
    return (
        running_invokers == wanted_invokers
        and status.scheduler.rules_digest == config.placement_config.digest()
        and status.policy == config.policy
        and status.scheduler.seed == config.seed
        and status.engine == config.engine.info.kind
        and (status.emulation.model if status.emulation else None) == config.emulation
        and not policy_was_edited(status)
        and status.scheduler.limits == config.cluster.limits()
        and status.scheduler.launch_limit == config.cluster.launch_limit
        and (not config.port or status.url.endswith(f":{config.port}"))
        and (not config.gateway_port or status.gateway_url.endswith(f":{config.gateway_port}"))
    )


def _warn_if_commands_go_elsewhere(client: "Client") -> None:
    from testbed.system.home import has_join_token, url_from_environment

    if has_join_token():
        warn("TESTBED_JOIN names another testbed, which other commands will use; unset it")
    if url_from_environment() not in ("", client.url):
        warn("TESTBED_URL names another testbed, which other commands will use; unset it")
    for variable in ("TESTBED_TOKEN", "TESTBED_TOKEN_FILE"):
        if os.environ.get(variable):
            warn(f"`up` makes its own token, but other commands will send {variable}'s; unset it")


def _wait_in_foreground(testbed: "LocalTestbed") -> None:
    try:
        exit_code = testbed.wait()
    except KeyboardInterrupt:
        testbed.stop()
        return
    if exit_code != 0:
        raise UnavailableError(f"{testbed.exit_reason()}; see {testbed.home.logs}")
