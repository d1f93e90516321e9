"""Writes a model that is already trained as a model file, or as a model folder."""

import dataclasses

from vivit_tackle.classifiers.model import Model
from vivit_tackle.errors import InputError, option
from vivit_tackle.finder.model import finder_for, packed
from vivit_tackle.storage import PathLike, as_path
from vivit_tackle.weights import model_file, model_folder
from vivit_tackle.weights.sources import load_model, load_one


def convert(*, checkpoint: PathLike, out: PathLike, finder: PathLike | None = None) -> Model:
    """Writes what `load_model` reads to `out`, and gives it.

    A name that ends in .safetensors becomes a model file, which may hold a whole run and its `finder`. Any other
    becomes the folder of one model.
    """
    out = as_path(out)
    if out.suffix.lower() == model_file.SUFFIX:
        model_file.check_new(out)
        model = load_model(checkpoint)
        if finder:
            model.check_uses_contact()
            own, is_own = finder_for(model, finder)
            evidence = model.evidence if is_own else model.evidence.with_another_finder()
            model = dataclasses.replace(model, finder=packed(own) if own else None, evidence=evidence)
        model_file.write(model, out)
        return model_file.read(out)
    if finder:
        raise InputError(f"A folder holds no finder. Give an {option('out')} that ends in {model_file.SUFFIX}.")
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{option('out', out)} already exists. Give a new folder.")
    model = load_one(checkpoint)
    model = dataclasses.replace(model, finder=None, evidence=model.evidence.with_another_finder())
    model_folder.save_model(model, out.resolve())
    return model
