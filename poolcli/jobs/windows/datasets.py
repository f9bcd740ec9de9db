"""Pooling all variables of a dataset into one result."""

import math
from collections.abc import Mapping
from dataclasses import replace

from ...base.errors import PoolError, errors_about, listed, some_of
from ...formats.datasets.model import Dataset
from ...formats.datasets.results import OF_A_DATASET, DatasetResult, dataset_codec, keeps
from ...formats.writing import require_offered
from ...planning import variables
from ...planning.operations import Operation
from ...planning.settings import Settings
from ..buffering import in_blocks
from ..files.inputs import Input
from ..files.outputs import Output
from ..opening import open_member
from ..records import MemberRecord, merged_warnings
from ..refusals import require_amounts
from ..tasks import Context
from .members import MembersWork, PlannedMember


def _result(
    dataset: Dataset, members: Mapping[str, PlannedMember], pooled: set[str]
) -> tuple[DatasetResult, list[str]]:
    """What will be stored, and in words what will not."""
    groups = {folder: dataset.attributes_of(folder)[0] for folder in dataset.groups}
    result = DatasetResult.of({key: member.result for key, member in members.items()}, groups)
    rest = {key: own for key, own in dataset.variables.items() if key not in members and key not in result.copied}
    copied = {key: own for key, own in rest.items() if not pooled & set(own.dimensions)}
    describing = {other for key in members for other in dataset.needed_for(key)}
    lost = [words for folder in dataset.groups for words in dataset.attributes_of(folder)[1]]
    for key, member in members.items():
        meta, kept = member.result.meta, keeps(member.result) | OF_A_DATASET
        lost += [*meta.lost, *(f"{meta.words_for(part)} of {key}" for part in meta.parts if part not in kept)]
    if unpoolable := [*(key for key in rest if key not in copied and key not in describing), *dataset.unread]:
        lost.append(f"the variables that cannot be pooled ({some_of(unpoolable, 20)})")
    whole = {f"the coordinate {own.name}" for own in copied.values()}
    coordinates = {
        key: own._replace(encoding=dataset.variables[key].encoding) if key in dataset.variables else own
        for key, own in result.copied.items()
    }
    return result._replace(copied=coordinates | copied), [words for words in dict.fromkeys(lost) if words not in whole]


def pool_dataset(
    context: Context,
    item: Input,
    dataset: Dataset,
    settings: Settings,
    overrules: Mapping[str, Operation],
    output: Output,
) -> None:
    kind, record, options = output.kind, context.record, context.options_for(output)
    assert kind is not None
    variables.require_plain(settings, "a dataset")
    require_offered(kind, options)
    numeric = {
        key: item.main._replace(key=key, label=key, name=key)
        for key in dataset.members
        if dataset.variables[key].is_poolable
    }
    outlines = dataset.outlines(
        {key: open_member(member, context.resources.read).header for key, member in numeric.items()}
    )
    pooled, members = variables.pooled_dimensions(settings, outlines), {}
    for key, own in variables.settings_by_variable(settings, overrules, outlines, pooled).items():
        with errors_about(key):
            source, weighing = context.open(numeric[key]), context.weighing(item, numeric[key], own.weights)
            if not (key in overrules or own.like or context.resources.read.ignores_labels):
                require_amounts(source.header.meta, own.op)
            if weighing and not weighing.applies_to(outlines[key]):
                own = replace(own, weights=None)
            members[key] = PlannedMember.of(source, own, kind, weighing)
    if not members:
        raise PoolError("no variable of the dataset has a pooled axis")

    result, lost = _result(dataset, members, set(pooled))
    largest = max(
        members, key=lambda key: (members[key].plan.settings.op is settings.op, math.prod(members[key].plan.shape))
    )
    record.facts, record.key, listing = members[largest].plan.facts(), None, list[MemberRecord]()
    record.members = listing
    for key in dataset.members:
        if key in members:
            listing.append(MemberRecord.of(key, members[key].plan.facts()))
        elif key in result.copied:
            shape = tuple(dataset.variables[key].values.shape)
            listing.append(MemberRecord(key, None, shape, shape))
    sink = dataset_codec(kind).sink_for(result, options)
    sink.notes += (f"the result does not keep {listed(lost)}",) if lost else ()
    context.accept(output, sink)
    record.warnings += merged_warnings({key: member.notes for key, member in members.items()})

    total, works = sum(math.prod(member.plan.shape) for member in members.values()) or 1, []
    for member, (blocks,) in zip(members.values(), sink.blocks, strict=True):
        scheduler = context.scheduler.part(math.prod(member.plan.shape) / total)
        works.append(MembersWork.prepare([member], list(blocks) or None, context.resources, scheduler))
    if context.resources.dry_run:
        return
    path, threads = context.path_for(output), context.resources.threads
    canvases = sink.open(path, context.scheduler.cluster is not None)
    for work, (canvas,), (blocks,) in zip(works, canvases, sink.blocks, strict=True):
        header, shared = work.members[0].result, None if work.owns_blocks else blocks
        with (
            context.scheduler.reserve(work.held_bytes),
            in_blocks(canvas, header, shared, path, context.budget, threads) as target,
        ):
            record.warnings += work.run([[target]])
    sink.finish()
