"""`--report`: a call's records in a file."""

import csv
import json
from collections.abc import Iterator, Sequence

from ..base.serial import Json, JsonObject, to_json
from ..formats.text.table import as_text
from .files.outputs import Output
from .files.staging import staged
from .records import Record


def _csv_field(value: Json) -> Json:
    if isinstance(value, list):
        value = "; ".join(map(str, value)) if all(isinstance(item, str) for item in value) else json.dumps(value)
    return as_text(value.replace("\n", "; ")) if isinstance(value, str) else value


def _table_rows(record: Record) -> Iterator[JsonObject]:
    """A row for the record, or one for each of its boxes."""
    own = record.to_json()
    own.pop("regions", None)
    if not record.regions:
        yield own
    for region in record.regions or ():
        row = own | to_json(region) | dict(zip(("x1", "y1", "x2", "y2"), region.box, strict=True))
        del row["box"]
        yield row


def save_report(output: Output, records: Sequence[Record]) -> None:
    suffix = output.label.suffix.lower()
    with staged() as staging, staging.path_for(output).open("w", encoding="utf-8", newline="") as file:
        if suffix == ".json":
            file.write(json.dumps([record.to_json() for record in records], indent=2) + "\n")
        elif suffix == ".jsonl":
            file.writelines(json.dumps(record.to_json()) + "\n" for record in records)
        else:
            rows = [{key: _csv_field(value) for key, value in row.items()} for r in records for row in _table_rows(r)]
            writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
            writer.writeheader()
            writer.writerows(rows)
