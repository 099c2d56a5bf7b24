"""Settles a slide's pixel size. It is never guessed."""

import math

from mucosa.libs.errors import InputError

# Finer is beyond any light microscope; coarser is a printer's dots per inch.
FINEST_MPP, COARSEST_MPP = 0.05, 40.0


def plausible(mpp: float) -> bool:
    return FINEST_MPP <= mpp <= COARSEST_MPP


def resolve_mpp(
    name: str, stated: tuple[float, float] | None, fallback: float | None, override: float | None
) -> float:
    """The override if any, else the file's own figure if it is plausible, else the fallback."""
    if override is None and stated and all(map(plausible, stated)):
        if not math.isclose(*stated, rel_tol=0.02):
            raise InputError(
                f"{name} states pixels of {stated[0]:.4g} × {stated[1]:.4g} µm, which are not "
                "square; if that is wrong, give the true size in a manifest's mpp column"
            )
        return stated[0]
    given = fallback if override is None else override
    if given is None:
        fault = f"states an absurd {stated[0]:.4g} µm/px" if stated else "has no pixel size"
        raise InputError(f"{name} {fault}; pass mpp= (in µm/px) or add an mpp column")
    if not plausible(given):
        raise InputError(
            f"{name} was given mpp={given:g}; use {FINEST_MPP} to {COARSEST_MPP:g} µm/px"
        )
    return given
