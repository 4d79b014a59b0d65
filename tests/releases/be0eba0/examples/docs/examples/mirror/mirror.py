from collections.abc import Iterator

from parcelflow.plugin import SE, Batch, DataParcel, Delta, Packer, Proposal, Reason, Reject, replicate, request_of


class Mirror(Packer):
    """Copy each file to one storage element."""

    to: SE

    def pack(self, batch: Batch) -> Iterator[Proposal]:
        for lfn in dict.fromkeys(input_.lfn for input_ in batch.inputs):
            inputs, file = [input_ for input_ in batch.inputs if input_.lfn == lfn], batch.files.get(lfn)
            if not file or not file.good:
                yield Reject(inputs, Reason("there is no copy to mirror"))
            elif self.to in file.good:
                yield DataParcel(inputs)  # nothing to do
            else:
                added = Delta(files_added=1, bytes_added=file.size)
                yield DataParcel(inputs, request_of(replicate([file], [self.to])), {self.to: added})
