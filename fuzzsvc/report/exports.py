"""A diagnosis in the forms that leave the service. None of them needs Paddle."""

import base64
import io
import json
import re
import zipfile

import numpy as np

from fuzzsvc.ir.reading import from_json
from fuzzsvc.report import wording
from fuzzsvc.report.reproduction.tests import unit_test
from fuzzsvc.runner.encoding import with_plain_names
from fuzzsvc.triage.records.cause import Site
from fuzzsvc.triage.records.diagnosis import Diagnosis


class NotOffered(LookupError):
    """Nothing in this form was seen to show the fault."""


def regression_test(diagnosis: Diagnosis) -> str:
    """A `unittest` case that fails while the fault shows."""
    return unit_test(diagnosis.script)


def pass_test(diagnosis: Diagnosis) -> str:
    """A `PassTest` that fails while the fault shows. Raises NotOffered."""
    if diagnosis.pass_test:
        return diagnosis.pass_test
    culprit = diagnosis.cause.culprits.get("pir")
    if diagnosis.cause.cost:
        reason = "such a test checks only results"
    elif not (culprit and culprit.passes):
        reason = "no PIR pass has a part in it"
    elif not diagnosis.layer:
        reason = "no Paddle 3 model is known to show it"
    else:
        reason = "its passes show it only within a predictor"
    raise NotOffered(f"this finding has no PassTest, since {reason}; take its `test`")


def saved_model(diagnosis: Diagnosis) -> bytes:
    """A zip of the script's model, and the inputs of each run as .npy files."""
    document = diagnosis.nearby_program or diagnosis.program
    program = with_plain_names(from_json(document))
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, encoded in diagnosis.saved_model.items():
            archive.writestr(name, base64.b64decode(encoded))
        for run, feeds in enumerate(program.feeds(), start=1):
            for name, values in feeds.items():
                with archive.open(f"run{run}/{name}.npy", "w") as file:
                    np.save(file, values)
        archive.writestr("program.json", json.dumps(document, indent=1))
    return content.getvalue()


def issue_markdown(diagnosis: Diagnosis) -> str:
    """Under the two headings of the bug report form in Paddle's tracker."""
    environment, blame = diagnosis.environment, diagnosis.blame
    cause = diagnosis.cause
    facts = {
        "Reach": _text(wording.reach(diagnosis)),
        "When": "; ".join(map(_text, diagnosis.trigger)),
        "How often": wording.frequency(cause),
        **{f"Site on {name}": _site(each.site) for name, each in cause.culprits.items()},
        "oneDNN": "not to blame: it also fails with oneDNN off" * blame.onednn_innocent,
        "Ops that show it": ", ".join(map(_text, wording.op_names(cause, diagnosis.affected_ops))),
        "Nearest passing program": _text(diagnosis.nearest_passing_change or ""),
        "Reproduces": f"in {diagnosis.reproductions} of {diagnosis.attempts} fresh processes",
        "Right with": diagnosis.curing_instruction_set
        and f"`ONEDNN_MAX_CPU_ISA={diagnosis.curing_instruction_set}`",
    }
    parts = [f"# {_text(diagnosis.title)}", "### Describe the Bug"]
    if diagnosis.layer:
        parts.append(_fenced(diagnosis.layer, "python"))
    parts.append("\n".join(f"- **{name}:** {text}" for name, text in facts.items() if text))
    for evidence in diagnosis.evidence:
        parts.append(f"**On {evidence.pipeline}:** {_text(evidence.summary)}")
        if evidence.output:
            parts.append(_fenced(evidence.output[:2_000], "text"))
        if evidence.benchdnn:
            parts += ["To time the primitive alone:", _fenced(evidence.benchdnn, "sh")]
        heading = f"Workaround on {evidence.pipeline}:"
        if evidence.workaround:
            parts += [heading, _fenced(evidence.workaround, "python")]
        else:
            parts.append(f"{heading} none known.")
    parts += ["To reproduce:", _fenced(diagnosis.script, "python")]
    parts.append("### Additional Supplementary Information")
    parts.append(
        f"Paddle {environment.paddle_version}, oneDNN {environment.onednn_version}, "
        f"{_text(environment.cpu)} ({environment.instruction_set}), "
        f"math threads: {environment.threads}."
    )
    return "\n\n".join(parts) + "\n"


def digest_entry(diagnosis: Diagnosis, workaround: str | None) -> str:
    """For a user of Paddle 3, who wants to know whether a model has it, and what to do."""
    on_pir = (each for each in diagnosis.evidence if each.pipeline == "pir")
    summary = next(on_pir, diagnosis.evidence[0]).summary
    parts = [
        f"## {_text(diagnosis.title)}",
        f"{_text(summary)}\\\nSite: {_site(diagnosis.cause.site)}.",
        diagnosis.layer and _fenced(diagnosis.layer, "python"),
        f"Workaround: `{workaround}`" if workaround else "No workaround is known.",
    ]
    return "\n\n".join(filter(None, parts))


def _site(site: Site) -> str:
    words = [_text(wording.site_name(site))]
    if site.source:
        words.append(f"[{_text(wording.source_name(site))}]({site.url})")
    if site.function:
        words.append(f"in {_text(site.function)}")
    return ", ".join(words)


def _text(text: str) -> str:
    return re.sub(r"[\\`*<>\[\]#@|&~]|\b_", r"\\\g<0>", " ".join(text.split()))


def _fenced(code: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code.rstrip()}\n{fence}"
