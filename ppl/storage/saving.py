"""`save` and `load`."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ppl import checkpoints
from ppl.context import model_to_read
from ppl.many.storing import holds_fits, load_fits
from ppl.model.core import Model
from ppl.sampling.on_demand import complete_on_demand
from ppl.sampling.origins import note_origin, origin_of, present_state
from ppl.storage import file, results
from ppl.storage.belonging import check_belongs
from ppl.storage.graphs import GraphWriter
from ppl.storage.models import read_model, write_model
from ppl.storage.values import ArrayReader, NotStorableError

_RESULT_GROUPS = {"posterior", "prior", "posterior_predictive", "prior_predictive", "predictions"}
_RESULT_GROUPS |= {"sample_stats", "log_likelihood", "observed_data", "constant_data"}


def save(path: str | os.PathLike[str], model: Any = None, fit: Any = None) -> None:
    """Write a model, with its data, and a fit of it into one file that `ppl.load` reads.

    The file holds no code, so a model that calls a Python or compiled function as it runs is
    refused. It is NetCDF, and ArviZ opens the fit in it. An earlier file is replaced only once the
    new one is whole.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError("the path comes first, as in `ppl.save('model.nc', model, fit)`")
    target, model = file.target_of(path), model_to_read(model, check=True)
    groups = {} if fit is None else _without_model(results.groups_of(fit))
    writer = GraphWriter(model)
    document: dict[str, Any] = {
        "model": write_model(writer, model),
        "fit": None,
        "as_fitted": False,
    }
    if fit is not None:
        check_belongs(groups, model)
        document["fit"], groups = results.write_result(writer, groups)
        document["as_fitted"] = (origin := origin_of(fit)) is not None and origin.is_state_of(model)
    text = json.dumps(document, separators=(",", ":"), allow_nan=False).encode()
    _rehearse(json.loads(text)["model"], writer.content, model)
    file.write(target, text, writer.content, groups)


def _rehearse(stored: Any, content: Any, model: Model) -> None:
    """Load the model, since it is better to fail now than next month."""
    loaded = read_model(stored, content)
    # The original has no density either if its data is set for a prediction.
    if stored["functions"] and (error := _lacks_density(loaded)) and not _lacks_density(model):
        raise NotStorableError(f"the saved model would have no density: {error}") from error


def _lacks_density(model: Model) -> Exception | None:
    try:
        _ = model.lowered
    except (ValueError, TypeError, IndexError, NotImplementedError) as error:
        return error
    return None


def load(checkpoint: str | os.PathLike[str], *, chain_ids: Sequence[int] | None = None) -> Any:
    """Read a file of `ppl.save`, a checkpoint's folder or a NetCDF result.

    A saved file gives `(model, fit)`, where `fit` is None if none was saved. The others give an
    ArviZ result alone, or the fits so far for a checkpoint of `sample_many`.

    The run of a checkpoint may still be going. If its chains differ in length, the result holds the
    chains, cut to a common length, that keep the most draws; `chain_ids` picks chains yourself. A
    warning tells of draws left out, of chains that are unfinished, and of missing chains.
    """
    path = Path(checkpoint).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"there is no checkpoint in {path}, and no file of that name")
    if not path.is_file():
        if chain_ids is None and holds_fits(path):
            return load_fits(path)
        return checkpoints.load(checkpoint, chain_ids=chain_ids)
    if chain_ids is not None:
        raise TypeError(
            "`chain_ids` is for the folder of a checkpoint: use the fit's `sel(chain=)`"
        )
    with file.opened(path) as netcdf:
        if file.GROUP in netcdf:
            return _read_saved(netcdf, path)
        if _RESULT_GROUPS.isdisjoint(netcdf):
            raise file.FormatError(f"{path} holds neither a saved model nor a result")
        return _read_plain(path)


def _without_model(groups: dict[str, Any]) -> dict[str, Any]:
    """A fit has the model's group too if ArviZ has read it from a saved file."""
    return {path: dataset for path, dataset in groups.items() if path != file.GROUP}


def _read_saved(netcdf: Any, path: Path) -> tuple[Any, Any]:
    document, content = file.document_of(netcdf, path)
    model, fit = read_model(document["model"], content), document["fit"]
    groups = file.result_groups(netcdf)
    if not results.describes_all(fit or {}, groups):
        return model, _read_plain(path)
    if fit is not None:
        fit = results.read_result(ArrayReader(content), fit, groups)
    if document["as_fitted"]:
        note_origin(fit, present_state(model))
        complete_on_demand(fit)
    return model, fit


def _read_plain(path: Path) -> Any:
    import xarray

    with xarray.open_datatree(path, engine="h5netcdf") as tree:
        return results.as_result(_without_model(results.groups_of(tree.load())))
