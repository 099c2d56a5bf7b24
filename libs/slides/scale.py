"""Resolves a slide's pixel size, which is never guessed."""

import math

from mucosa.libs.errors import InputError

# A finer size is beyond any light microscope, and a coarser one is a printer's dots per inch.
FINEST_MPP, COARSEST_MPP = 0.05, 40.0


def _is_plausible(mpp: float) -> bool:
    return FINEST_MPP <= mpp <= COARSEST_MPP


def resolve_mpp(
    name: str, stated: tuple[float, float] | None, fallback: float | None, override: float | None
) -> float:
    """Returns the override if any, else the file's own size if it is plausible, else the fallback.

    Raises `InputError` if the size is unknown or implausible, or if the pixels are not square.
    """
    if override is None and stated and all(map(_is_plausible, stated)):
        if not math.isclose(*stated, rel_tol=0.02):
            raise InputError(
                f"{name} states pixels of {stated[0]:.4g} × {stated[1]:.4g} µm, which are not "
                "square; if that is wrong, give the true size in a manifest's mpp column"
            )
        return stated[0]
    given = fallback if override is None else override
    if given is None:
        absurd = [mpp for mpp in stated or () if not _is_plausible(mpp)]
        fault = f"states an absurd {absurd[0]:.4g} µm/px" if absurd else "has no pixel size"
        raise InputError(f"{name} {fault}; pass mpp= (in µm/px) or add an mpp column")
    if not _is_plausible(given):
        raise InputError(
            f"{name} was given mpp={given:g}; use {FINEST_MPP} to {COARSEST_MPP:g} µm/px"
        )
    return given
