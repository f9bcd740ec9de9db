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
    if foreign := given.keys() - keywords_of(Settings if name in OPERATIONS else RoiSettings) - {"global_"}:
        raise UsageError(f"{flag(min(foreign))} does not go with --op {name}")
    if name not in OPERATIONS:
        size = 1 if given.pop("global_", False) and "size" not in given else given.get("size")
        return RoiSettings.parse(True, **given | {"size": size})
    settings = Settings.parse(OPERATIONS[name], **given)
    check(settings)
    return settings
