"""What invokers would tell a new core about a cluster's containers."""

from testbed.scheduling.core.specs import SurvivingContainer


def survivors_of(cluster):
    """Return the contents of an `InvokersRejoined` event."""
    return [
        (
            invoker.spec,
            [_survivor(cluster, each) for each in invoker.containers if _stays(cluster, each)],
        )
        for invoker in cluster.invokers.values()
    ]


def _stays(cluster, container):
    deployed = cluster.functions.get(container.function.spec.name)
    is_current = deployed is not None and deployed.spec.revision == container.function.spec.revision
    return is_current and container.phase in ("idle", "paused", "busy")


def _survivor(cluster, container):
    function = container.function
    return SurvivingContainer(
        id=container.id,
        engine_id=container.engine_id,
        function=function.spec.name,
        revision=function.spec.revision,
        age_s=cluster.now - container.ready_at,
        is_provisioned=function.is_provisioned,
        is_paused=container.phase == "paused",
        running={request.id: cluster.now - request.ran_at for request in container.requests},
    )
