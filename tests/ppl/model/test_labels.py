"""Indexing by label, and `Data` that holds labels."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ppl
from ppl.definition.labels import keys_of

SITES = ["south", "north", "west"]
ROWS = ["west", "north", "west", "south"]
CODES = [2, 1, 2, 0]
DAYS = pd.date_range("2024-02-28", periods=3)
VALUES = np.array([10.0, 20.0, 30.0])


def table_of(labels, values=VALUES):
    with ppl.Model(coords={"site": labels}) as model:
        return model, ppl.Deterministic("a", ppl.math.as_tensor(values), dims="site")


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        np.array(ROWS),
        np.array(ROWS, object),
        np.array(ROWS, "T"),
        pd.Series(ROWS, index=[7, 3, 3, 0]),
        pd.Series(ROWS, dtype="string"),
        pd.Index(ROWS),
        pd.Categorical(ROWS, categories=["west", "unused", "south", "north"]),
        pd.Series(ROWS, dtype="category"),
        pl.Series(ROWS),
        pl.Series(ROWS, dtype=pl.Categorical),
        pl.Series(ROWS, dtype=pl.Enum(["west", "unused", "south", "north"])),
    ],
    ids=lambda x: f"{type(x).__name__}-{getattr(x, 'dtype', '')}"[:24],
)
def test_labels_pick_as_their_positions_do(rows):
    model, a = table_of(SITES)
    held = ppl.Data("rows", rows, model=model)
    for picked in (a[rows], a.sel(site=rows), a[held], a.sel(site=held), a.take(rows)):
        np.testing.assert_array_equal(picked.eval(), VALUES[CODES])
    assert held.eval().tolist() == held.get_value().tolist() == ROWS


@pytest.mark.parametrize("labels", [DAYS, DAYS.date, pl.Series(DAYS.date), DAYS.astype(str)])
def test_a_date_is_the_same_label_in_every_spelling(labels):
    _, a = table_of(labels)
    days = DAYS[CODES]
    local = days.tz_localize("UTC").tz_convert("Asia/Tokyo")
    spellings = [days, pd.Series(days), days.date, days.values.astype("M8[D]"), pd.Series(local)]
    spellings += [pl.Series(days.date), pl.Series(days), list(days.astype(str))]
    for rows in spellings:
        np.testing.assert_array_equal(a[rows].eval(), VALUES[CODES])
    assert a[datetime.date(2024, 2, 29)].eval() == a["2024-02-29"].eval() == 20
    assert a["2024-02-29":].eval().tolist() == [20, 30]
    assert a["2024-02-29":"2024-02-28":-1].eval().tolist() == [20, 10]


def test_bins_and_periods_are_labels():
    bins = pd.cut(pd.Series([70, 20, 40]), [0, 30, 60, 90])
    assert table_of(bins.cat.categories)[1][bins].eval().tolist() == [30, 10, 20]
    months = pd.period_range("2024-01", periods=3, freq="M")
    assert table_of(months)[1][pd.Series(months[::-1])].eval().tolist() == [30, 20, 10]


def test_integers_are_positions_unless_they_are_selected_or_categories():
    model, a = table_of([2, 0, 1])
    assert a[[0, 1]].eval().tolist() == [10, 20]
    assert a.sel(site=[0, 1]).eval().tolist() == a.sel(site=[0.0, 1.0]).eval().tolist() == [20, 30]
    assert a[pd.Categorical([0, 1])].eval().tolist() == [20, 30]
    numbers = ppl.Data("numbers", [0, 1], model=model)
    kinds = ppl.Data("kinds", pd.Categorical([0, 1]), model=model)
    assert a[numbers].eval().tolist() == [10, 20]
    assert a.sel(site=numbers).eval().tolist() == a[kinds].eval().tolist() == [20, 30]
    assert (kinds + 1).eval().tolist() == [1, 2]
    assert table_of(SITES)[1][pd.Categorical([0, 1])].eval().tolist() == [10, 20]
    assert table_of([0.5, 1.5, 2.0])[1].sel(site=[2, 0.5]).eval().tolist() == [30, 10]


def test_expressions_keep_their_dimensions():
    grid = np.arange(9.0).reshape(3, 3)
    arms = ["west", "south", "north"]  # the same labels and length, so that only the axis tells
    with ppl.Model(coords={"site": SITES, "arm": arms}):
        x = ppl.Data("x", grid, dims=("site", "arm"))
        fixed = ppl.Deterministic("fixed", ppl.math.as_tensor(grid), dims=("site", "arm"))
    for z in (x, fixed):
        cases = [
            ((2 * z + np.ones((3, 3)))[ROWS, ROWS], (2 * grid + 1)[CODES, [0, 2, 0, 1]]),
            (z.sel(arm=ROWS, site=ROWS), grid[CODES, [0, 2, 0, 1]]),
            (z.T["west"], grid[:, 0]),
            (z[..., "north"]["north"], grid[1, 2]),
            (z[None, 0, "north"], grid[None, 0, 2]),
            (z.sum(0)["south"], grid[:, 1].sum()),
            ((np.ones((2, 3)) @ z)[:, "south"], grid[:, [1, 1]].sum(0)),
            ((z @ np.ones(3))["south"], grid[0].sum()),
            (z.cumsum(0).sel(site="north", arm="west"), grid[:2, 0].sum()),
            (z[ROWS].sel(arm="north"), grid[CODES, 2]),
            (z.sel(site=slice("south", "north")), grid[:2]),
            (z["north"].set(0.0), grid * [[1], [0], [1]]),
        ]
        for tensor, expected in cases:
            np.testing.assert_array_equal(tensor.eval(), expected)
        with pytest.raises(IndexError, match="has no labels"):
            z[::-1]["west"]
        with pytest.raises(IndexError, match="joins the dimensions"):
            (z + z.T)["west"]


def test_labels_can_be_compared_and_picked_from():
    with ppl.Model(coords={"site": SITES, "coast": ["no", "yes"]}):
        site, day = ppl.Data("site", ROWS), ppl.Data("day", DAYS[CODES])
        coast = ppl.Data("coast", ["no", "yes", "yes"], dims="site")
        by_coast = ppl.Data("by_coast", [1.0, 2.0], dims="coast")
    assert (site == "west").eval().tolist() == [True, False, True, False]
    assert ppl.math.neq("west", site).eval().tolist() == [False, True, False, True]
    assert ppl.math.isin(site, ["north", "south"]).eval().tolist() == [False, True, False, True]
    assert (day >= "2024-02-29").eval().tolist() == [True, True, True, False]
    assert coast[site].eval().tolist() == ["yes", "yes", "yes", "no"]
    assert by_coast[coast[site]].eval().tolist() == by_coast[coast][site].eval().tolist()
    assert by_coast[coast][site[day < DAYS[2]]].eval().tolist() == [2, 1]
    with pytest.raises(ValueError, match="'wset' is compared .* did you mean 'west'"):
        site == "wset"  # noqa: B015
    with pytest.raises(TypeError, match="no order"):
        site < "west"  # noqa: B015


def test_labels_are_never_taken_for_numbers():
    with ppl.Model():
        site, dose = ppl.Data("site", ROWS), ppl.Data("dose", ["1.5", "2", "n/a"])
        uses = [lambda: site * 2, lambda: np.exp(site[:2]), lambda: site.astype(float)]
        uses += [lambda: ppl.Normal("a", site), lambda: ppl.Poisson("b", 1, observed=site)]
        uses += [lambda: ppl.Deterministic("c", site), lambda: site.mean()]
        for use in uses:
            with pytest.raises(TypeError, match="'site'.* holds labels"):
                use()
        with pytest.raises(TypeError, match="the string 'n/a' in row 2"):
            2 * dose
        with pytest.raises(TypeError, match="holds labels such as 'west', and not numbers"):
            ppl.set_data({"site": [0, 1]})


@pytest.mark.parametrize(
    "rows, message",
    [
        (pd.Series(["west", "nrth"], name="place"), "'nrth' in row 1 of 'place' .* mean 'north'"),
        (
            ["west", "west", "far north"],
            "row 2 is not in the dimension 'site'.* nearest are 'north'",
        ),
        (pd.Series(["west", None], name="place"), "'place' has no label in row 1"),
        (pd.Categorical(["west", np.nan]), "no label in row 1"),
        (pl.Series(["west", None], dtype=pl.Enum(SITES)), "no label in row 1"),
        (pd.to_datetime(["2024-01-01", None]), "no label in row 1"),
    ],
)
def test_an_unknown_or_missing_label_raises_with_its_row(rows, message):
    with pytest.raises(ValueError, match=message):
        table_of(SITES)[1][rows]


def test_other_mistakes_are_named():
    with pytest.raises(ValueError, match="'2024-03-04' in row 0 .* nearest is '2024-03-01'"):
        table_of(DAYS)[1][pd.to_datetime(["2024-03-04"])]
    with pytest.raises(ValueError, match="'west' twice"):
        table_of(ROWS[:3])[1][ROWS[:3]]
    model, a = table_of(SITES)
    with pytest.raises(KeyError, match="no dimension 'sitte' with labels; did you mean 'site'"):
        a.sel(sitte="west")
    with model, pytest.raises(IndexError, match="has no labels.* `dims`"):
        ppl.Normal("b", shape=3)[ROWS]
    with model, pytest.raises(TypeError, match="depends on an unknown"):
        a[ppl.Data("rows", ROWS)[ppl.Bernoulli("which", 0.5)]]


def test_a_fixed_label_follows_its_dimension():
    with ppl.Model(coords={"site": SITES}) as model:
        x = ppl.Data("x", VALUES, dims="site")
        gap, rows = x["west"] - x["south"], x[ROWS]
        ppl.set_data({}, coords={"site": SITES[::-1]})
        assert (gap.eval(), rows.eval().tolist()) == (20, VALUES[CODES].tolist())
        ppl.set_data({}, coords={"site": ["west"]})
    with pytest.raises(IndexError, match="'site' no longer has"):
        gap.eval()
    assert model.coords["site"] == ("west",)


@pytest.mark.parametrize("is_data", [False, True])
def test_the_kernel_is_that_of_integers(is_data):
    rng = np.random.default_rng(0)
    labels, arms = np.array([f"site {i}" for i in rng.permutation(12)]), np.array(["b", "a"])
    codes, arm, y = rng.integers(12, size=300), rng.integers(2, size=300), rng.poisson(3, 300)

    def model(site, arm, first):
        with ppl.Model(coords={"site": labels, "arm": arms}) as model:
            site, arm = (ppl.Data("s", site), ppl.Data("t", arm)) if is_data else (site, arm)
            a = ppl.HalfNormal("spread") * ppl.Normal("a", dims="site")
            b = ppl.Normal("b", dims=("site", "arm"))
            ppl.Poisson("y", ppl.math.exp(a[site] + b[site, arm] - a[first]), observed=y)
        return model

    by_label, by_code = model(labels[codes], arms[arm], labels[3]), model(codes, arm, 3)
    for device in ("cpu", "cuda"):
        assert by_label.kernel_source(device) == by_code.kernel_source(device)
    point = {"spread": 0.7, "a": rng.normal(size=12), "b": rng.normal(size=(12, 2))}
    assert by_label.compile_logp()(point) == by_code.compile_logp()(point)


def test_keys_never_change():
    """Saved models hold them."""
    texts = np.array(["north", "2020", "02020", "2020-01-02"])
    assert keys_of(texts).tolist() == [
        6164347370713582292,
        2020,
        -2940993367070775664,
        1_577_923_200_000_000,
    ]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.text(min_size=1).filter(lambda x: "\0" not in x), min_size=1, unique=True),
    st.data(),
)
def test_any_text_is_a_label(labels, data):
    codes = data.draw(st.lists(st.integers(0, len(labels) - 1), min_size=1))
    _, a = table_of(labels, np.arange(len(labels)))
    assert a[[labels[i] for i in codes]].eval().tolist() == codes


@pytest.mark.parametrize("typo", ["conty", "countys", "cuonty", "County", "countx"])
def test_a_dim_one_letter_from_another_is_a_typo(typo):
    with ppl.Model(coords={"county": SITES}) as model:
        uses = [lambda: ppl.Normal("a", dims=typo), lambda: ppl.Normal("a", VALUES, dims=typo)]
        uses += [lambda: ppl.Data("a", VALUES, dims=typo)]
        uses += [lambda: ppl.Deterministic("a", VALUES, dims=typo)]
        for use in uses:
            with pytest.raises(ValueError, match=f"'{typo}'; did you mean 'county'"):
                use()
    assert list(model.dimensions) == ["county"]


def test_twin_and_declared_dims_are_no_typos():
    with ppl.Model(coords={"county": SITES, "country": SITES, "i": SITES, "lag_a": SITES}) as model:
        for number, dim in enumerate(["country", "county_", "county2", "county3", "j", "lag_b"]):
            ppl.Data(f"x{number}", VALUES, dims=dim)
    assert len(model.dimensions) == 9
