#!/usr/bin/env python3
"""Fits the weights in src/tool/index/rank.c to the output of `map_localise.py --signals`.

It maximises the softmax likelihood of the fixed file among each task's best files. A penalty pulls
the weights towards being equal, since there are few tasks. Cross-validation shows what is left of
the result on tasks that the fit has not seen.
"""

import argparse
import json
import math
from pathlib import Path

Case = tuple[list[list[float]], int]
USUAL_WEIGHT, PENALTY, ROUNDS, STEP, FOLDS = 1.5, 0.5, 150, 0.04, 8


def scores(rows: list[list[float]], weights: list[float]) -> list[float]:
    return [sum(x * w for x, w in zip(row, weights, strict=True)) for row in rows]


def fit(cases: list[Case], size: int) -> list[float]:
    weights = [USUAL_WEIGHT] * size
    for _ in range(ROUNDS):
        slope = [2 * PENALTY * (weight - USUAL_WEIGHT) for weight in weights]
        for rows, place in cases:
            if place >= len(rows):
                continue
            odds = [math.exp(score) for score in scores(rows, weights)]
            expected = scores([list(column) for column in zip(*rows, strict=True)], odds)
            total = sum(odds)
            for i in range(size):
                slope[i] += expected[i] / total - rows[place][i]
        weights = [max(0, w - STEP * s) for w, s in zip(weights, slope, strict=True)]
    return weights


def place_under(weights: list[float], case: Case) -> int:
    rows, place = case
    found = scores(rows, weights)
    return place if place >= len(rows) else sum(score > found[place] for score in found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("signals", type=Path)
    tasks = json.loads(parser.parse_args().signals.read_bytes())
    names = list(tasks[0]["files"][0]["signals"])
    cases: list[Case] = [
        ([list(file["signals"].values()) for file in task["files"]], task["place"])
        for task in tasks
    ]
    for name, weight in zip(names, fit(cases, len(names)), strict=True):
        print(f"{name:12} {weight:.1f}")
    places = []
    for fold in range(FOLDS):
        weights = fit([case for i, case in enumerate(cases) if i % FOLDS != fold], len(names))
        places += [place_under(weights, case) for case in cases[fold::FOLDS]]
    first, five = (sum(place < cut for place in places) for cut in (1, 5))
    print(f"cross-validated: {first} first and {five} in the first five, of {len(places)}")


if __name__ == "__main__":
    main()
