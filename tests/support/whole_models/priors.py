"""Models with no observations: `sample`, forward draws and NumPy must give one distribution."""

import numpy as np

import ppl as pm
from tests.support.whole_models import comparison, laws
from tests.support.whole_models.cuts import NONE, random_cut
from tests.support.whole_models.laws import pick
from tests.support.whole_models.vectors import VECTORS

_CENTRES, _WEIGHTS = np.array([-0.3, 0.0, 0.3]), [0.2, 0.3, 0.5]
_LABELS = {"site": ["north", "south"], "part": ["a", "b", "c"]}


class Prior:
    def __init__(self, rng):
        self.is_vector = rng.random() < 0.3
        self.law = pick(rng, VECTORS) if self.is_vector else laws.random_law(rng)
        self.batch = pick(rng, [(), (), (2,)] if self.is_vector else [(), (3,), (3,), (2, 3)])
        self.location = pick(rng, [None, "discrete", pick(rng, laws.LOCATION_SCALE[:3])])
        self.scale = pick(rng, [None, pick(rng, laws.SCALES)])
        self.has_dims = rng.random() < 0.5
        self.has_child = not self.law.has_mass and rng.random() < 0.3
        self.cut = NONE
        takes_transforms = not self.law.has_mass and getattr(self.law, "takes_transforms", True)
        if takes_transforms and rng.random() < 0.6:
            self.cut = random_cut(rng, self._draw(rng, 2000)["x"])

    def build(self):
        with pm.Model(coords=_LABELS) as model:
            m, s = 0.0, 1.0
            if self.location == "discrete":
                m = pm.math.as_tensor(_CENTRES)[pm.Categorical("k", _WEIGHTS)]
            elif self.location:
                m = self.location.define("m", 0.0, 0.25)
            if self.scale:
                s = 0.5 + self.scale.define("s", 0.0, 1.0) / 2
            shape = self.batch + (self.law.event if self.is_vector else ())
            dims = {(3,): ("part",), (2, 3): ("site", "part")}.get(shape)
            options = {"dims": dims} if self.has_dims and dims else {"shape": shape}
            if self.cut is not NONE:
                options["transform"] = self.cut.transform
            x = self.law.define("x", m, s, **options)
            if self.has_child:
                pm.Normal("child", pm.math.tanh(x), 0.5)
        return model

    def _draw(self, rng, count):
        draws, m, s = {}, np.zeros(count), np.ones(count)
        if self.location == "discrete":
            draws["k"] = rng.choice(len(_WEIGHTS), count, p=_WEIGHTS)
            m = _CENTRES[draws["k"]]
        elif self.location:
            m = draws["m"] = self.location.draw(rng, m, 0.25 * s)
        if self.scale:
            draws["s"] = self.scale.sample(rng, count)
            s = 0.5 + draws["s"] / 2
        m, s = [np.multiply.outer(p, np.ones(self.batch)) for p in (m, s)]
        x = draws["x"] = self.law.draw(rng, m, s)
        if self.has_child:
            draws["child"] = np.tanh(x) + rng.normal(0, 0.5, x.shape)
        return draws

    def _reference(self, rng, count):
        parts = []
        while sum(len(part["x"]) for part in parts) < count:
            draws = self._draw(rng, comparison.REFERENCE_DRAWS)
            kept = self.cut.holds(draws["x"])
            parts.append({name: x[kept] for name, x in draws.items()})
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    @staticmethod
    def _quantities(draws):
        rows = {name: x.reshape(len(x), -1) for name, x in draws.items()}
        x = rows["x"]
        found = {name: values[:, -1] for name, values in rows.items()}
        if x.shape[1] > 1:
            found |= {"first x": x[:, 0], "next to last x": x[:, -2], "gap": x[:, -1] - x[:, -2]}
        others = [name for name in rows if name != "x"]
        return found | {f"x times {name}": x[:, -1] * rows[name][:, -1] for name in others}

    def scores(self, rng, effort):
        model, draws = self.build(), comparison.DRAWS * effort
        reference = self._quantities(self._reference(rng, 4 * draws))
        seed = comparison.quiet(rng)["random_seed"]
        routes = {
            "prior": pm.sample_prior_predictive(4 * draws, model=model, random_seed=seed),
            "posterior": comparison.fit(model, rng, draws),
        }
        scores = {}
        for group, result in routes.items():
            found = self._quantities(comparison.stacked(result, group))
            scores |= comparison.distances(group, found, reference)
        return scores

    def __repr__(self):
        return f"Prior({vars(self)})"
