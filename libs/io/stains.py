"""Tells from a manifest's `stain` whether a slide is H&E, is another stain, or may be either."""

import re
import unicodedata

# A word may end in a digit, as in HE2 for the second level. HE4 is also an immunostain's name.
H_AND_E = re.compile(
    r"(?<![a-z])(?!he4\b)"
    r"(h|h(a|e|ae)mat[oa]\w*|ematossilina|hemalum)[\W_]*(and|und|et|n|e|y)?[\W_]*"
    r"(es?|eo[sz]in\w*)(?![a-z])"
)
OTHER_STAINS = re.compile(
    r"""(?<![a-z])(
        calret\w* | ache | acetyl\W*cholin\w* | ldh | sdh | nadph | cht | chat | glut\W*1
        | s\W*100 | synapto\w* | chromogranin | pgp | nse | phox2b | sox\W*10 | map\W*2 | bcl\W*2
        | peripherin | huc | neurofilament | gfap | cd\W*\d+[a-z]? | ck\W*\d+ | ki\W*67 | mib\W*1
        | p\W*(16|40|53|63) | her\W*2 | dog\W*1 | c\W*kit | cdx\W*2 | mlh1 | msh[26] | pms2
        | sma | desmin | \w*keratin | tryptase | epx | mbp | ig[aegm] | cmv | hsv | pylori
        | special\W*stain | ihc | immuno\w* | dab | f?ish | eber | unstained
        | d?pas\W*d? | ab\W*pas | periodic | alcian | giemsa | gms | grocott | gram | \w*trichrom\w*
        | masson | gieson | evg | elasti\w+ | reticulin | congo | sirius | perls | iron
        | toluidin\w* | warthin | ziehl | afb | mucicarmine | luna | chromotrope | cresyl | nissl
    )(?![a-z])""",
    re.VERBOSE,
)


def is_h_and_e(stain: str) -> bool:
    """Returns whether the text names H&E and no other stain."""
    text = _normalise(stain)
    return bool(H_AND_E.search(text)) and not OTHER_STAINS.search(text)


def is_other_stain(stain: str) -> bool:
    """Returns whether the text names another stain and not H&E."""
    text = _normalise(stain)
    return bool(OTHER_STAINS.search(text)) and not H_AND_E.search(text)


def _normalise(stain: str) -> str:
    """Returns the text in lower-case ASCII, without accents."""
    return unicodedata.normalize("NFKD", stain.casefold()).encode("ascii", "ignore").decode()
