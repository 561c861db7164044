"""When a function's timer is due. Nothing here reads a clock, so the simulator uses it too."""

from collections.abc import Iterator
from datetime import UTC, datetime
from math import floor, inf

from testbed.util.errors import BadInputError
from testbed.util.quantities import Duration

MIN_INTERVAL = Duration.parse("100ms")
MAX_INTERVAL = Duration.parse("8760h")
CRON_FIELDS = 5
MAX_CRON_CHARS = 500
CRON_FORM = 'give the minute, hour, day, month and weekday in UTC, such as "*/5 * * * *"'
# A timer skips its turn while this many of its calls have not ended, or they could pile up.
MAX_UNFINISHED_CALLS = 10
# For cron, every run's load begins at this time, a Monday, so that runs are repeatable.
RUN_BEGINS_AT = datetime(2024, 1, 1, tzinfo=UTC).timestamp()


def next_due(every_s: float | None, cron: str, after: float, began_at: float) -> float:
    """Return the timer's first time that is later than `after`, or infinity if it has none.

    Times are seconds since the epoch. Intervals are counted from `began_at`.
    """
    if every_s is None:
        return _next_match(cron, after) if cron else inf
    intervals = floor((after - began_at) / every_s) + 1
    due = began_at + intervals * every_s
    # Rounding can make the division fall just short of a whole number.
    return due if due > after else began_at + (intervals + 1) * every_s


def times_in_run(every_s: float | None, cron: str, duration_s: float) -> Iterator[float]:
    """Yield the timer's times in seconds into the load, excluding its start and its end."""
    origin = RUN_BEGINS_AT if cron else 0.0
    due = origin
    while (due := next_due(every_s, cron, due, origin)) - origin < duration_s:
        yield due - origin


def describe_timer(every_s: float | None, cron: str) -> str:
    return f'cron "{cron}"' if every_s is None else f"every {Duration(every_s)}"


def check_timer(name: str, every_s: float | None, cron: str) -> None:
    if every_s is not None and cron:
        raise BadInputError(f"{name} can have one timer: an interval, or a cron expression")
    if every_s is not None and not MIN_INTERVAL <= every_s <= MAX_INTERVAL:
        raise BadInputError(
            f"{name}'s timer needs an interval from {MIN_INTERVAL} to {MAX_INTERVAL}"
        )
    if cron:
        _check_cron(name, cron)


def _check_cron(name: str, cron: str) -> None:
    from cronsim import CronSimError

    if len(cron) > MAX_CRON_CHARS:
        raise BadInputError(f"{name}'s cron expression is over {MAX_CRON_CHARS} characters")
    subject = f"{name}'s cron expression {cron!r}"
    field_count = len(cron.split())
    if cron.startswith("rate("):
        raise BadInputError(f"{subject} is an AWS rate; give it as an interval, such as every 5m")
    if cron.startswith("cron(") or field_count == CRON_FIELDS + 1:
        raise BadInputError(
            f"{subject} must have five fields, not six: no seconds, and none of AWS's year, "
            f"`?` or cron(...); {CRON_FORM}"
        )
    if field_count != CRON_FIELDS:
        raise BadInputError(f"{subject} must have five fields; {CRON_FORM}")
    try:
        first_due = _next_match(cron, RUN_BEGINS_AT)
    except CronSimError as error:
        raise BadInputError(f"{subject} never fires ({str(error).lower()}); {CRON_FORM}") from None
    if first_due == inf:
        raise BadInputError(f"{subject} never fires, since no date matches it")


def _next_match(cron: str, after: float) -> float:
    from cronsim import CronSim  # Few functions have a cron expression.

    match = next(CronSim(cron, datetime.fromtimestamp(after, UTC)), None)
    return inf if match is None else match.timestamp()
