"""Does the work of one shard, for a worker or for a command."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from fuzzsvc.ir.reading import from_json
from fuzzsvc.jobs.recorder import Action, Recorder
from fuzzsvc.models.model import Model
from fuzzsvc.report.retest import retest
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.search.loop import fuzz
from fuzzsvc.search.plan import Plan
from fuzzsvc.store.database import Database, patiently
from fuzzsvc.store.findings.knowledge import StoredKnowledge
from fuzzsvc.store.jobs import shards
from fuzzsvc.store.jobs.campaigns import derived_seed
from fuzzsvc.store.models import JobItem, ModelCheck, Shard, Variant
from fuzzsvc.store.saved_models import files, library
from fuzzsvc.triage.records.diagnosis import Diagnosis


def plan_of(shard: Shard, target_folders: tuple[Path, ...]) -> Plan:
    request = shard.job.request
    seed = request["seed"]
    is_search = shard.job.kind == "fuzz"
    return Plan(
        targets=tuple(request["targets"]),
        ops=tuple(request.get("ops", ())),
        passes=tuple(request.get("passes", ())),
        duration=max(shards.seconds_left(shard.job), 0),
        max_programs=shard.quota if is_search else None,
        seed=derived_seed(seed, f"shard {shard.number}") if shard.number and is_search else seed,
        pipelines=tuple(request["pipelines"]),
        target_folders=target_folders,
        signed_data=request["signed_data"],
    )


@dataclass
class Execution:
    database: Database
    sandbox: Sandbox
    recorder: Recorder
    stop: Callable[[], bool]  # At once.
    make_way: Callable[[], bool] = lambda: False  # As soon as no finished work is lost by it.

    def search(self, plan: Plan, end: Action | None = None) -> None:
        stream = fuzz(plan, self._knowledge(), self.sandbox, self.stop, self.make_way)
        with closing(stream):  # A refused write must not leave the loop's hold on the sandbox.
            self.recorder.stream(stream, end)

    @patiently
    def with_model_targets(self, plan: Plan) -> Plan:
        with self.database.read() as session:
            return replace(plan, model_targets=library.targets(session, plan.targets))

    def go_through_items(self, shard: Shard, plan: Plan) -> None:
        deadline = time.monotonic() + (plan.duration or 0)
        for position in range(shard.first, shard.first + (shard.quota or 0)):
            seconds_left = deadline - time.monotonic()
            if self.stop() or self.make_way() or seconds_left <= 0:
                return
            item, diagnosis = self._item(shard.job_id, position)
            if item.variant_id and diagnosis:
                self.recorder.replays(item.variant_id, retest(diagnosis, self.sandbox))
                continue
            judging, name = replace(plan, duration=seconds_left), item.names[0]
            if item.program is None:
                judging = replace(judging, models=((name, self._model(shard.job_id, name)),))
            else:
                judging = replace(judging, programs=((name, from_json(item.program)),))
            with closing(fuzz(judging, self._knowledge(), self.sandbox, self.stop)) as stream:
                self.recorder.hold(stream)
            if not self.stop():
                self.recorder.flush(done=1)

    def _knowledge(self) -> StoredKnowledge:
        return StoredKnowledge(self.database, self.recorder.causes, self.recorder.shard_id)

    @patiently
    def _model(self, job_id: int, name: str) -> Model:
        with self.database.read() as session:
            model_id = session.get_one(ModelCheck, (job_id, name)).model_id
            if model_id is None:
                raise shards.Fenced  # Deleting it has cancelled the job.
            stored = files.read(session, model_id)
        return Model(stored)

    @patiently
    def _item(self, job_id: int, position: int) -> tuple[JobItem, Diagnosis | None]:
        with self.database.read() as session:
            item = session.get_one(JobItem, (job_id, position))
            if item.variant_id is None:
                return item, None
            variant = session.get_one(Variant, item.variant_id)
            return item, Diagnosis.model_validate(variant.diagnosis)
