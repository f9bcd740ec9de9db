"""The settings of a check, which are those of windows or those of boxes."""

from ...base.errors import UsageError
from ...base.notation import choice
from ...planning.fields import flag, keywords_of
from ...planning.operations import ALIASES, OPERATIONS
from ...planning.planner import check
from ...planning.regions import RoiSettings
from ...planning.settings import Settings


def parse_settings(op: object, **given: object) -> Settings | RoiSettings:
    if op is None:
        raise UsageError("check needs the operation that the output should be", "add --op, as in --op avg")
    name = choice("--op", op, (*OPERATIONS, "roi"), ALIASES)
    given = {key: value for key, value in given.items() if value is not None}
    is_roi = name not in OPERATIONS
    foreign = given.keys() - keywords_of(RoiSettings if is_roi else Settings) - {"global_"}
    if foreign:
        raise UsageError(f"{flag(min(foreign))} does not go with --op {name}")
    if is_roi:
        is_global = given.pop("global_", False)
        given.setdefault("size", 1 if is_global else None)
        return RoiSettings.parse(True, **given)
    settings = Settings.parse(OPERATIONS[name], **given)
    check(settings)
    return settings
