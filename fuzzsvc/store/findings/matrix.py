"""A finding across builds and pipelines: where it fails, since when, and whether it is fixed."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from fuzzsvc.store import builds
from fuzzsvc.store.models import Variant, Verdict
from fuzzsvc.store.views import MatrixCell, MatrixRow

# Of several variants, a cell shows the first of these results.
PRECEDENCE = ("fails", "hidden", "passes", "unavailable")
# One pass could be the luck of a flaky fault.
PASSES_TO_BE_FIXED = 2


class Matrix:
    def __init__(self, session: Session, variants: Sequence[Variant]) -> None:
        self.builds = builds.in_order(session)
        self.names = [build.name for build in self.builds]
        self.variants = variants
        self.cells: dict[tuple[int, str], dict[str, Verdict]] = defaultdict(dict)
        ids = [variant.id for variant in variants]
        for verdict in session.scalars(select(Verdict).where(Verdict.variant_id.in_(ids))):
            self.cells[verdict.variant_id, verdict.build][verdict.pipeline] = verdict
        self.failing = [name for name in self.names if self._fails(name)]

    def rows(self) -> list[MatrixRow]:
        return [
            MatrixRow(build=build.name, version=build.version, cells=self._shown(build.name))
            for build in self.builds
        ]

    def last_good(self) -> str | None:
        """An old build may lack a pipeline; it is good if it passes on those that it has."""
        older = self.names[: self.names.index(self.failing[0])] if self.failing else []
        for name in reversed(older):
            results = {verdict and verdict.result for verdict in self._relevant(name)}
            if results - {"unavailable"} == {"passes"}:
                return name
        return None

    def fixed_in(self) -> str | None:
        """The first build after the last failing one on which every variant passes repeatedly."""
        newer = self.names[self.names.index(self.failing[-1]) + 1 :] if self.failing else []
        for name in newer:
            if all(
                verdict and verdict.result == "passes" and verdict.attempts >= PASSES_TO_BE_FIXED
                for verdict in self._relevant(name)
            ):
                return name
        return None

    def _fails(self, build: str) -> bool:
        return any(variant.build == build for variant in self.variants) or any(
            verdict.result == "fails" for verdict in self._all(build)
        )

    def _all(self, build: str) -> list[Verdict]:
        return [cell for each in self.variants for cell in self.cells[each.id, build].values()]

    def _relevant(self, build: str) -> list[Verdict | None]:
        """The cells of the pipelines on which each variant has ever failed."""
        return [
            self.cells[variant.id, build].get(pipeline)
            for variant in self.variants
            for pipeline in variant.pipelines
        ]

    def _shown(self, build: str) -> dict[str, MatrixCell]:
        worst_last = sorted(self._all(build), key=lambda cell: -PRECEDENCE.index(cell.result))
        cells = {verdict.pipeline: MatrixCell.model_validate(verdict) for verdict in worst_last}
        return dict(sorted(cells.items()))
