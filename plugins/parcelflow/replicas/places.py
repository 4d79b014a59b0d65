"""Keeping the catalogue up to date with where tape systems have their copies."""

from collections.abc import Mapping, Sequence

from parcelflow.contracts.tape import Location
from parcelflow.model.descriptors import is_from_round
from parcelflow.model.elements import Element
from parcelflow.model.files import File
from parcelflow.model.records import Input
from parcelflow.model.tape import waits_for_tape
from parcelflow.replicas.review import wake_waiters
from parcelflow.runtime import Runtime
from parcelflow.runtime.context import RuntimeContext


def for_packing(context: RuntimeContext, inputs: Sequence[Input], files: Mapping[str, File]) -> Mapping[str, File]:
    """Return the files with fresh places, wherever the catalogue's are not good enough to decide on."""
    for se, element in context.elements.items():
        if element.asks_tape:
            lfns = {i.lfn for i in inputs if i.lfn in files and _is_in_doubt(i, files[i.lfn], se, context.elements)}
            files = located(files, se, context.locate(se, lfns)) if lfns else files
    return files


def _is_in_doubt(input_: Input, file: File, se: str, elements: Mapping[str, Element]) -> bool:
    if se not in file.replicas or file.replicas[se].place is None:
        return se in file.replicas
    if waits_for_tape(input_.reason):  # the polls keep its place fresh
        return False
    is_first_try = not input_.reason.cause
    return is_from_round(input_) or (is_first_try and all(elements[holder].tape for holder in file.good))


def located(files: Mapping[str, File], se: str, locations: Mapping[str, Location]) -> dict[str, File]:
    places = {lfn: location.place for lfn, location in locations.items() if location.place}
    return {lfn: file.with_place(se, places[lfn]) if lfn in places else file for lfn, file in files.items()}


def record(runtime: Runtime, before: Mapping[str, File], after: Mapping[str, File]) -> None:
    """Store the places that are new, and wake the inputs of those files. An entry that has changed is left alone."""
    if changes := [(before[lfn], file) for lfn, file in after.items() if file != before[lfn]]:
        runtime.catalogue.replace(changes)
        wake_waiters(runtime, [file.lfn for _, file in changes])


def refresh(runtime: Runtime, se: str, files: Mapping[str, File]) -> None:
    record(runtime, files, located(files, se, runtime.identities.locate(se, files)))
