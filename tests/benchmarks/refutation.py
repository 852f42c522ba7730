"""Attacks the stated conditions of stored findings: python -m tests.benchmarks.refutation [--help]

Each condition gets many more programs than triage gave it, unusual ones too. One that lacks it and
fails at the same site, for no other known cause, is printed: read it to see whether it refutes.
"""

import argparse
import json
from dataclasses import replace
from itertools import chain, islice
from random import Random

from sqlalchemy import select

from fuzzsvc.ir.pipelines import BY_NAME
from fuzzsvc.ir.reading import from_json
from fuzzsvc.ir.writing import to_json
from fuzzsvc.report import wording
from fuzzsvc.report.finding import shared_conditions
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.store.database import Database
from fuzzsvc.store.findings.summaries import variants_of
from fuzzsvc.store.models import Finding
from fuzzsvc.transform import fresh
from fuzzsvc.triage.experiment import Experiments
from fuzzsvc.triage.fault import Fault
from fuzzsvc.triage.group import general
from fuzzsvc.triage.known.matching import KnownCauses
from fuzzsvc.triage.known.recognise import recognise
from fuzzsvc.triage.records.conditions import conditions_of
from fuzzsvc.triage.records.diagnosis import Diagnosis
from fuzzsvc.triage.removal import edits_without, meets


def stored(url):
    """Each finding's id and title, with its diagnoses by variant, the shown one first."""
    with Database(url).read() as session:
        for finding in session.scalars(select(Finding).where(Finding.duplicate_of.is_(None))):
            shown = finding.summary["variant_id"]
            variants = sorted(variants_of(session, finding), key=lambda each: each.id != shown)
            diagnoses = {each.id: Diagnosis.model_validate(each.diagnosis) for each in variants}
            yield finding.id, finding.title, diagnoses


def lacking(program, cause, condition, others, count):
    """Those that keep the other conditions come first."""
    random, key = Random(1), general(cause, condition)
    models = [program, *islice(edits_without(program, condition), 6)]
    drawn = chain.from_iterable(islice(fresh.like(each, random), count) for each in models)
    candidates = [
        each
        for each in chain(models, drawn)
        if all(
            general(cause, held) != key for held in conditions_of(each) if held.op == condition.op
        )
    ]
    random.shuffle(candidates)
    return sorted(candidates, key=lambda each: not meets(each, others))[:count]


def attack(experiments, known, diagnoses, count):
    """Yields each stated condition, how many programs lacked it, and those that failed."""
    shown = next(iter(diagnoses.values()))
    cause, program = shown.cause, from_json(shown.program)
    name, culprit = list(cause.culprits.items())[-1]
    fault = Fault(experiments, BY_NAME[name], culprit.signatures[0], tuple(culprit.passes))
    shared = shared_conditions(cause, [each.cause for each in diagnoses.values()])
    stated = [each for each in cause.conditions if each[:2] in [one[:2] for one in shared]]
    for condition in stated:
        programs = lacking(program, cause, condition, set(stated) - {condition}, count)
        failing = []
        for each in programs:
            if verdict := fault.shows_in(each, alike=True):
                match = recognise(replace(fault.showing(verdict), passes=()), each, known)
                failing += [each] * (not match or match.pattern.variant_id in diagnoses)
        yield wording.clause(cause, condition), len(programs), failing


def outline(program):
    """Program JSON, with the data of floats left to be drawn."""

    def without_data(each):
        is_float = each.get("dtype", "").startswith("float")
        return {key: value for key, value in each.items() if not (is_float and key == "data")}

    spelled = json.loads(json.dumps(to_json(program)), object_hook=without_data)
    return json.dumps(spelled, separators=(",", ":"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="of the database")
    parser.add_argument("--findings", type=int, default=30)
    parser.add_argument("--programs", type=int, default=40, help="for each condition")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    findings, known = list(stored(options.url)), KnownCauses()
    for _, _, diagnoses in findings:
        for variant_id, diagnosis in diagnoses.items():
            known.learn(variant_id, diagnosis.cause)
    with Sandbox() as sandbox:
        experiments = Experiments(sandbox)
        for number, title, diagnoses in Random(options.seed).sample(findings, options.findings):
            print(f"#{number} {title}", flush=True)
            for clause, tried, failing in attack(experiments, known, diagnoses, options.programs):
                print(f"    {clause}: {len(failing)} of {tried} programs without it fail")
                for each in failing[:2]:
                    print(f"        {outline(each)}")


if __name__ == "__main__":
    main()
