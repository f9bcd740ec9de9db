"""The settings of a check, which are those of windows or those of boxes."""

from dataclasses import fields

from ..base.errors import UsageError
from ..base.notation import choice
from ..planning.fields import flag
from ..planning.operations import ALIASES, OPERATIONS
from ..planning.planner import check
from ..planning.regions import RoiSettings
from ..planning.settings import Settings


def parse_settings(op: object, **given: object) -> Settings | RoiSettings:
    if op is None:
        raise UsageError("check needs the operation that the output should be", "add --op, as in --op avg")
    name = choice("--op", op, (*OPERATIONS, "roi"), ALIASES)
    given = {key: value for key, value in given.items() if value is not None}
    if foreign := given.keys() - {field.name for field in fields(Settings if name in OPERATIONS else RoiSettings)}:
        raise UsageError(f"{flag(min(foreign))} does not go with --op {name}")
    if name not in OPERATIONS:
        return RoiSettings.parse(**given)
    settings = Settings.parse(OPERATIONS[name], whole=False, **given)
    check(settings)
    return settings
