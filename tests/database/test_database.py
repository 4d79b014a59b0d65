"""The store, on every database."""

import gc
import multiprocessing
import random
import sys
import threading

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from parcelflow.airflow.outside import resolve
from parcelflow.contracts.feeder import Candidate
from parcelflow.core import recount
from parcelflow.database import counters, inputs, migrate, transformations
from parcelflow.database.counters import FRESH, INPUT, TransformationCounters
from parcelflow.database.schema import metadata
from parcelflow.model import clock
from parcelflow.model.clock import Timer
from parcelflow.model.errors import StaleError
from parcelflow.model.statuses import InputStatus
from parcelflow.service.project import Project
from tests.killer import killing


def create(runtime, name="t"):
    runtime.db.write(transformations.create, new := transformations.not_yet_run(name, "", ()))
    return new.id


def test_the_migrations_build_exactly_the_declared_schema(on_any_database):
    with on_any_database.runtime() as runtime, runtime.db.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": migrate.VERSION_TABLE})
        assert compare_metadata(context, metadata) == []
        assert context.get_current_revision() == migrate.REVISION
        inspector = sa.inspect(connection)
        for name, table in metadata.tables.items():
            assert inspector.get_pk_constraint(name)["constrained_columns"] == table.primary_key.columns.keys()


def test_making_the_tables_can_be_killed_and_run_again(on_any_empty_database):
    with killing("db", "upgrade") as killed_at:
        assert all(killed_at(number) for number in (3, 10, 5))
    on_any_empty_database.cli("db", "upgrade")
    test_the_migrations_build_exactly_the_declared_schema(on_any_empty_database)


@pytest.mark.parametrize(("revision", "message"), [("0000", "is older"), ("9999", "upgrade parcelflow")])
def test_a_schema_of_another_version_is_refused(on_any_database, revision, message):
    version = sa.table(migrate.VERSION_TABLE, sa.column("version_num"))
    with on_any_database.runtime() as runtime:
        runtime.db.write(lambda tx: tx.execute(version.update().values(version_num=revision)))
        assert message in on_any_database.cli("status", code=2).err
        runtime.db.write(lambda tx: tx.execute(version.update().values(version_num=migrate.REVISION)))


def test_names_that_a_collation_calls_equal_are_different_files(on_any_database):
    world = on_any_database
    names = ["a", "A", "a ", "á", "ss", "ß", "🍣", "🍺", "/".join(["é" * 120] * 4)]
    lfns = [world.write("BUFFER", f"/exp/{name}") for name in names]
    world.define("t")
    assert world.run("t")["inputs"] == {"Processed": len(lfns)}
    assert world.held("A") == sorted(world.json("files", "t")) == sorted(lfns)


def test_a_guarded_move_of_a_stale_input_changes_nothing(on_any_database):
    with on_any_database.runtime() as runtime:
        tid = create(runtime)
        runtime.db.write(inputs.add, tid, [Candidate("/a", 5, clock.now())])
        read = runtime.db.read(inputs.head, tid, FRESH)
        runtime.db.write(inputs.move, tid, read, InputStatus.ASSIGNED)
        with runtime.db.try_lock("any") as session, pytest.raises(StaleError):
            session.write(inputs.move, tid, read, InputStatus.PROBLEMATIC)
        assert [lane.status for lane in runtime.db.read(counters.census, tid).lanes] == [InputStatus.ASSIGNED]


def test_ids_that_lie_in_runs_select_exactly_themselves(on_any_database):
    with on_any_database.runtime() as runtime:
        tid = create(runtime)
        runtime.db.write(inputs.add, tid, [Candidate(f"/{number}", 5, clock.now()) for number in range(100)])
        ids = [input_.id for input_ in runtime.db.read(inputs.head, tid, FRESH)]
        for wanted in (ids[1:40] + ids[41:99], ids[98:0:-1] * 2, ids[::2]):
            assert runtime.db.read(inputs.by_id, tid, wanted).keys() == set(wanted)


def test_check_finds_and_repairs_a_wrong_counter(on_any_database):
    world = on_any_database
    with world.runtime() as runtime:
        runtime.db.write(TransformationCounters.add, (create(runtime), INPUT, "Processed", "", ""), (3, 30))
    assert world.json("check", code=1)["counters"][0]["missing"] == [-3, -30]
    world.cli("check", "--repair")
    assert world.status("t")["inputs"] == {}


def write_pairs(tid, writer):
    """Every transaction adds two inputs of ten bytes together, and moves one to Processed."""
    generator = random.Random(writer)

    def transaction(tx, number):
        size = generator.randrange(11)
        pair = [Candidate(f"/{writer}/{number}/{n}", s, clock.now()) for n, s in enumerate((size, 10 - size))]
        inputs.add(tx, tid, pair)
        inputs.move(tx, tid, inputs.for_lfns(tx, tid, [pair[0].lfn]), InputStatus.ASSIGNED, InputStatus.PROCESSED)

    with Project.find().open(resolve) as runtime:
        for number in range(40):
            runtime.db.write(transaction, number)


@pytest.mark.long
def test_eight_writers_beside_a_fold_and_a_rebuild_never_give_a_wrong_read(on_any_database):
    with on_any_database.runtime() as runtime:
        tid, drifts, latest = create(runtime), [], 0
        writers = [multiprocessing.get_context("spawn").Process(target=write_pairs, args=(tid, n)) for n in range(8)]

        def while_writing(work):
            while any(writer.exitcode is None for writer in writers):
                work()
                threading.Event().wait(0.02)

        def read():
            nonlocal latest
            census = runtime.db.read(counters.census, tid)
            whole, processed = census.inputs(*InputStatus), census.inputs(InputStatus.PROCESSED).files
            assert whole == (2 * processed, 10 * processed)
            assert processed >= latest
            latest = processed

        chores = [lambda: recount.fold(runtime, Timer(1)), lambda: drifts.extend(recount.check(runtime, repair=True))]
        threads = [threading.Thread(target=while_writing, args=[chore]) for chore in chores]
        for worker in (*writers, *threads):
            worker.start()
        while_writing(read)
        for thread in threads:
            thread.join()
        read()
    assert ([writer.exitcode for writer in writers], latest, drifts) == ([0] * 8, 320, [])


def test_a_lock_has_one_holder(on_any_database):
    with on_any_database.runtime() as runtime:
        with runtime.db.try_lock("x") as first, runtime.db.try_lock("x") as second, runtime.db.try_lock("y") as other:
            assert (bool(first), bool(second), bool(other)) == (True, False, True)
        assert runtime.db.if_free("x", lambda _: "free") == "free"


def test_a_query_lets_go_of_its_values_without_waiting_for_the_collector(on_any_database):
    lfn = f"/exp/{clock.new_id().hex()}"
    before = sys.getrefcount(lfn)
    gc.disable()
    try:
        with on_any_database.runtime() as runtime:
            assert runtime.catalogue.files([lfn]) == {}
        assert sys.getrefcount(lfn) == before
    finally:
        gc.enable()
