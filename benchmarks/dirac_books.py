"""DIRAC's TransformationDB doing the same bookkeeping. Runs in DIRAC's environment: `dirac_books.py FILES PER_TASK`.

It makes the calls that DIRAC's agents make, in their sizes, straight on the class: no service, plugin or catalogue.
"""

import json
import sys
import time
import uuid

count, per_task = int(sys.argv.pop(1)), int(sys.argv.pop(1))

import DIRAC  # noqa: E402 - it reads the command line

DIRAC.initialize(require_auth=False, log_level=DIRAC.LogLevel.ERROR)

from DIRAC.Core.Utilities.ReturnValues import returnValueOrRaise  # noqa: E402
from DIRAC.TransformationSystem.DB.TransformationDB import TransformationDB  # noqa: E402

database = TransformationDB()


def call(method, *args, **kwargs):
    return returnValueOrRaise(getattr(database, method)(*args, **kwargs))


lfns = [f"/exp/raw/{number // 1000:06}/{number:010}.raw" for number in range(count)]
tid = call("addTransformation", uuid.uuid4().hex, "-", "-", "manager", "data", "Replication", "Broadcast", "Manual", "")
started = time.perf_counter()

call("addFilesToTransformation", tid, lfns)
unused = call("getTransformationFiles", {"TransformationID": tid, "Status": ["Unused"]})
for first in range(0, count, per_task):
    call("addTaskForTransformation", tid, lfns[first : first + per_task], "TAPE,A")
while tasks := call("getTasksForSubmission", tid, numTasks=50):
    for task in tasks:
        call("reserveTask", tid, task)
        call("setTaskStatusAndWmsID", tid, task, "Submitted", str(task))
for first in range(0, count, 5000):
    call(
        "setFileStatusForTransformation", tid, {f["FileID"]: ("Processed", False) for f in unused[first : first + 5000]}
    )

seconds = time.perf_counter() - started
assert call("getTransformationStats", tid)["Processed"] == count
print(json.dumps({"seconds": seconds}))
