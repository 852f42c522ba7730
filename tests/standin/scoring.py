"""Holds the findings of a `Memory` to the faults that were planted in its stand-in."""

from collections import Counter
from dataclasses import dataclass

from fuzzsvc.ir.pipelines import BY_NAME
from fuzzsvc.ir.reading import from_json
from fuzzsvc.oracles.values import SYMPTOMS
from fuzzsvc.report.finding import shared_conditions
from fuzzsvc.runner import sources
from fuzzsvc.triage.records.diagnosis import Diagnosis
from tests.standin.planting import Planted


@dataclass
class Finding:
    variants: list[Diagnosis]  # The one that the store would show comes first.
    fault: Planted | None  # The one that fires in most variants. None: it is a false finding.
    others: set[str]  # The faults of the variants in which that one does not fire.

    @property
    def stated(self):
        causes = [each.cause for each in self.variants]
        return {" ".join(filter(None, c[1:])) for c in shared_conditions(causes[0], causes)}

    @property
    def unstated(self):
        return [each for each in self.fault.needs if self.stated.isdisjoint(each.split(" | "))]

    @property
    def false(self):
        true = " | ".join((*self.fault.needs, *self.fault.implies)).split(" | ")
        return sorted(self.stated - set(true))

    @property
    def has_right_trigger(self):
        return not (self.unstated or self.false)

    @property
    def has_right_site(self):
        fault, cause = self.fault, self.variants[0].cause
        site = cause.site
        if site.kind != fault.site.removeprefix("plain "):
            return False
        if site.kind == "pass":
            return any(site.name in (each.legacy, each.pir) for each in fault.passes)
        if site.kind != "kernel":
            return True
        names = {sources.kernel_name(name, True) for name in (fault.kernels or fault.ops).split()}
        # A fused kernel has the faults of the one that it extends.
        named = not names.isdisjoint(
            {site.name, sources.kernel_name(site.name.removeprefix("fused_"))}
        )
        return named and cause.onednn_innocent == (fault.site == "plain kernel")


def findings_of(memory):
    sandbox, findings = memory.sandbox, []
    planted = {each.name: each for each in sandbox.faults}
    for group in memory.groups():
        variants = sorted((memory.diagnoses[key] for key in sorted(group)), key=_obscurity)
        fired = [
            sandbox.faults_in(from_json(each.program), BY_NAME[pipeline])
            for each in variants
            for pipeline in each.pipelines
        ]
        counts = Counter(name for names in fired for name in sorted(names))
        main = max(counts, key=counts.get, default=None)
        others = {name for names in fired if main not in names for name in names}
        findings.append(Finding(variants, planted.get(main), others))
    return findings


def _obscurity(diagnosis):
    cause = diagnosis.cause
    return SYMPTOMS.index(diagnosis.symptoms[0]), len(cause.ops), len(cause.conditions)


def flaws(findings, faults):
    """The names of the faults that fall short in each way. All their findings must be right."""
    true = [each for each in findings if each.fault]
    counts = Counter(name for each in true for name in (each.fault.name, *each.others))
    return {
        "missed": sorted(each.name for each in faults if each.name not in counts),
        "split": sorted(name for name, count in counts.items() if count > 1),
        "joined": sorted(" + ".join(sorted({f.fault.name, *f.others})) for f in true if f.others),
        "wrong site": sorted({each.fault.name for each in true if not each.has_right_site}),
        "wrong trigger": sorted({each.fault.name for each in true if not each.has_right_trigger}),
        "false": sorted(each.variants[0].title for each in findings if not each.fault),
    }
