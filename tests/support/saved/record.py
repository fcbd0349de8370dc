"""Write the files of a new format: `python -m tests.support.saved.record`.

Those of a released format are never written again. They stand for the files that users have.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import ppl
from ppl.storage import domains, families, file, functions, models, operations
from tests.support import multivariate_rows
from tests.support.rows import ROWS
from tests.support.saved import numbers
from tests.support.saved.constructs import CONSTRUCTS

FOLDER = Path(__file__).parent


def outline():
    """Every name that the format has for an op, a family or a field, with its type."""

    def fields(table):
        return {key: form.outline for key, (_, form) in table.items()}

    return {
        "ops": {name: form.outline for name, form in operations.ATTRIBUTES.items()},
        "families": {name: fields(families.OPTIONS.get(name, {})) for name in families.FAMILIES},
        "distribution": fields(families.COMMON),
        "variables": {kind: fields(table) for kind, (_, table) in models.KINDS.items()},
        "dimensions": models.DIMENSIONS.outline,
        "lookups": models.LOOKUPS.outline,
        "loop": operations.LOOP.outline,
        "problem": operations.PROBLEM.outline,
        "domain": domains.DOMAIN.outline,
        "transform": domains.TRANSFORM.outline,
        "graph": functions.GRAPH.outline,
    }


def everything():
    """A model with every family, in each of its forms, and every construct."""
    with ppl.Model() as model:
        for number, row in enumerate(ROWS):
            case = row.cases[0]
            model.register_rv(row.dist(case.params), f"{row} {number}", observed=case.values[0])
        for row in multivariate_rows.ROWS:
            row.variable(ppl, str(row), observed=row.value)
        for name, define in CONSTRUCTS.items():
            with ppl.Model(name):
                define()
    return model


def regression():
    days = pd.date_range("2025-03-01", periods=6)
    with ppl.Model(coords={"day": days, "shop": ["north", "south/east"]}) as model:
        price = ppl.Data("price", [1.0, 1.5, 0.5, 2.0, 1.2, 0.8], dims="day")
        shop = ppl.Data("shop_of", [0, 1, 0, 1, 1, 0], dims="day")
        level = ppl.Normal("level", ppl.Normal("mean"), dims="shop")
        mu = ppl.Deterministic("mu", level[shop] + ppl.Normal("slope") * price, dims="day")
        ppl.Normal("sales", mu, 0.5, observed=[2.1, 1.0, 2.9, 0.2, 1.4, 2.2], dims="day")
    return model


def main():
    folder = FOLDER / f"format-{file.FORMAT}"
    folder.mkdir()
    whole, small = everything(), regression()
    fit = ppl.sample(10, tune=100, chains=2, model=small, random_seed=1, quiet=True)
    ppl.save(folder / "everything.nc", whole)
    ppl.save(folder / "regression.nc", small, fit)
    draws = {name: np.sum(x.values) for name, x in fit["posterior"].data_vars.items()}
    expected = {"everything": numbers(whole), "regression": numbers(small), "draws": draws}
    for name, content in (("numbers", expected), ("outline", outline())):
        lines = [
            f"{json.dumps(part)}: {{\n"
            + ",\n".join(f" {json.dumps(k)}: {json.dumps(x)}" for k, x in items.items())
            + "\n}"
            for part, items in content.items()
        ]
        (folder / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


if __name__ == "__main__":
    main()
