"""Errors and coverage under a lab's conditions, on devices that are not our simulator's."""

import numpy as np

from tests.reference import conditions

SEEDS = range(200, 220)


def cells(condition, model, **settings):
    """Return the median error and the range of coverage of the runs that were not refused."""
    outcomes = [conditions.outcome(condition, seed, model, **settings) for seed in SEEDS]
    kept = [each for each in outcomes if not each.refusal]
    if not kept:
        return "", "", "", "all"
    errors, coverages, marked, _ = map(np.array, zip(*kept, strict=True))
    coverage = f"{100 * np.median(coverages):.0f} ({100 * coverages.min():.0f})"
    refused = len(outcomes) - len(kept)
    return f"{np.median(errors):.3f}", coverage, f"{100 * marked.mean():.1f}", str(refused or "")


def main():
    print(
        "| Condition | Error | Coverage | Marked | Refused | Cascade: coverage | Refused |"
        " Two lags: error | Coverage | Refused |"
    )
    for name, condition in (conditions.ACCURATE | conditions.COVERED).items():
        row = name, *cells(condition, "smoother"), *cells(condition, "cascade")[1::2]
        error, coverage, _, refused = cells(condition, "smoother", lags=2)
        row += error, coverage, refused
        print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
