"""Turn the English conditions of stored causes into data, and give each a site and workarounds."""

import re
from typing import Any

import sqlalchemy as sa
from alembic import op

from fuzzsvc.ir.reading import from_json
from fuzzsvc.oracles.values import error_line
from fuzzsvc.runner import sources
from fuzzsvc.runner.backtraces import failed_check
from fuzzsvc.store.columns import Json
from fuzzsvc.triage.records.conditions import PROGRAM, conditions_of

revision = "0004"
down_revision = "0003"

Document = dict[str, Any]

# Each sentence of release 0.1.0, with its kind, subject and value.
SENTENCES = {
    "another program ran before it": "earlier||",
    "several predictors are alive": "predictors||",
    "a run's thread exits": "fresh-thread||",
    "the oneDNN cache has a capacity": "cache||",
    "memory optimisation is on": "memory||",
    "there are several math threads": "math-threads||",
    "the instruction set is capped": "instruction-set||",
    r"the precision is (\w+)": r"precision||\1",
    "an input changes shape between runs": "new-shape||",
    "the predictor runs again": "rerun||",
    "a dimension is dynamic": "dynamic||",
    "the channels come last": "channels-last||",
    "a tensor is empty": "empty||",
    "its result is also needed elsewhere": "shared-result||",
    "its second result is fetched": "side-result||",
    "every operand is a weight": "constant||",
    "an operand is used twice": "shared-operand||",
    r"the data type is (\w+)": r"data-type||\1",
    r"(\w+) is int32": r"data-type|\1|int32",
    "the rank is (.+)": r"rank||\1",
    "the result has rank 0": "result-rank||0",
    r"(\w+) has rank 0": r"rank|\1|0",
    "a dimension is 1": "unit||",
    r"a dimension is over \d+": "large||",
    "an axis is negative": "negative|axis|",
    r"(\w+) is negative": r"negative|\1|",
    r"(\w+) is not the default": r"not-default|\1|",
    r"(\w+) is given": r"given|\1|",
    r"(\w+) is set": r"choice|\1|True",
    r"(\w+) is off": r"choice|\1|False",
    r"(\w+) (is broadcast|is a vector|is absent)": r"trait|\1|\2",
    r"(\w+) has a lower rank than \w+": r"trait|\1|has the lower rank",
    r"(\w+) is (\w+)": r"choice|\1|\2",
    "(the .+) is 1": r"unit-trait||\1",
    "(.+)": r"trait||\1",
}
# What a workaround costs, by the first of these that it holds.
COSTS = {
    "enable_new_ir": 5,
    "switch_ir_optim": 5,
    "disable_": 4,
    "bfloat16_placement": 2,
    "placement": 3,
    "_op(": 1,
    "": 0,
}

variants = sa.table(
    "variants",
    sa.column("id"),
    sa.column("finding_id"),
    *(sa.column(name, Json) for name in ("cause", "diagnosis", "workarounds")),
)
findings = sa.table("findings", sa.column("id"), sa.column("summary", Json))


def upgrade() -> None:
    op.add_column("variants", sa.Column("workarounds", Json, nullable=False, server_default="{}"))
    database = op.get_bind()
    causes: dict[int, Document] = {}
    members: dict[int, list[Document]] = {}
    for key, finding_id in database.execute(sa.select(variants.c.id, variants.c.finding_id)).all():
        row = variants.c.id == key
        diagnosis = database.scalars(sa.select(variants.c.diagnosis).where(row)).one()
        cause = causes[key] = _cause(diagnosis)
        members.setdefault(finding_id, []).append(cause)
        workarounds = {name: each["workarounds"] for name, each in cause["culprits"].items()}
        values = {"cause": cause, "diagnosis": diagnosis | {"cause": cause}}
        database.execute(variants.update().where(row).values(**values, workarounds=workarounds))
    for key, summary in database.execute(sa.select(findings)).all():
        shown = causes[summary["variant_id"]]
        culprits = shown["culprits"]
        summary["site"] = (culprits.get("pir") or next(iter(culprits.values())))["site"]
        summary["workarounds"] = {
            name: _common_workaround(members.get(key, [shown]), name)
            for name in summary["pipelines"]
        }
        database.execute(findings.update().where(findings.c.id == key).values(summary=summary))


def _cause(diagnosis: Document) -> Document:
    old = diagnosis["cause"]
    ops, evidence = old["ops"], {each["pipeline"]: each for each in diagnosis["evidence"]}
    blamed = (diagnosis["blame"]["ops"] or [ops[-1]["types"][0]])[-1]
    focus = max((n for n, each in enumerate(ops) if blamed in each["types"]), default=len(ops) - 1)
    conditions = _conditions(PROGRAM, old["conditions"])
    for index, each in enumerate(ops):
        conditions += _conditions(index, each["conditions"])
    # Some sentences have no successor, and the program may need what 0.1.0 had no words for.
    held = [list(each) for each in conditions_of(from_json(diagnosis["program"]))]
    conditions = [each for each in conditions if each in held]
    implied = [each for each in held if each not in conditions]
    in_executor = any(each[1] in ("earlier", "predictors") for each in conditions)
    culprits, release = {}, "v" + diagnosis["environment"]["paddle_version"]
    for name, culprit in old["culprits"].items():
        kernel, passes = sources.kernel_name(blamed, legacy=True), culprit["cure"]
        if in_executor:
            site = "executor", "executor", sources.executor_source(name == "pir")
        elif passes:
            site = "pass", passes[0], sources.pass_source(passes[0], name == "pir") or ""
        else:
            site = "kernel", kernel, sources.kernel_source(kernel, not old["onednn_innocent"]) or ""
        statement = evidence[name].get("workaround")
        costs = (cost for mark, cost in COSTS.items() if mark in statement)
        culprits[name] = {
            "site": {
                "kind": site[0],
                "name": site[1],
                "source": site[2] or None,
                "url": (site[2] and sources.source_url(site[2], release)) or None,
            },
            "passes": passes,
            "kernel": "" if passes else kernel,
            "signatures": [_signature(evidence[name], culprit.get("while_loading", False))],
            "workarounds": [[next(costs), statement.split("; ")]] if statement else [],
        }
    in_kernel = all(each["site"]["kind"] == "kernel" for each in culprits.values())
    return {
        "ops": [
            {key: each[key] for key in each.keys() - {"conditions", "implied"}} for each in ops
        ],
        "focus": focus,
        "conditions": conditions,
        "implied": implied,
        "culprits": culprits,
        "handover": in_kernel and bool(ops[focus]["producers"]),
        "onednn_innocent": old["onednn_innocent"],
        "tested": False,
    }


def _conditions(index: int, sentences: list[str]) -> list[list[Any]]:
    conditions = []
    for sentence in sentences:
        match = next(filter(None, (re.fullmatch(each, sentence) for each in SENTENCES)))
        conditions.append([index, *match.expand(SENTENCES[match.re.pattern]).split("|")])
    return conditions


def _signature(evidence: Document, while_loading: bool) -> list[Any]:
    if evidence["symptom"] != "error":
        kind = "crash" if evidence["symptom"] in ("crash", "hang") else "wrong"
        return [kind, "", "", while_loading]
    if check := failed_check(evidence["output"]):
        return ["error", f"{check.path}:{check.line}", "", while_loading]
    return [
        "error",
        "",
        re.sub(r"\[.*?\]|-?\d+", "", error_line(evidence["output"]))[:100],
        while_loading,
    ]


def _common_workaround(causes: list[Document], pipeline: str) -> str | None:
    """Release 0.1.0 tried each on its own variant only."""
    own = [each["culprits"][pipeline] for each in causes if pipeline in each["culprits"]]
    lines = {"; ".join(each["workarounds"][0][1]) if each["workarounds"] else None for each in own}
    return lines.pop() if len(lines) == 1 else None
