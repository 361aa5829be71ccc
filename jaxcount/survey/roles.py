"""The names under which files hold the id and the design."""

ROLES = {
    "id": r".*id|id.*|respondent|serial|folio|case(no)?",
    "weight": (
        r"(.*[ _.]|ind|hh|p|samp\w*|final)?(weights?|wgt|wt)([ _.\d].*)?|wt(ss|pan|fin).*|(.*[ _.])?pond.*|fexp.*"
    ),
    "stratum": r".*strat(um|a|o)?([ _.].*)?",
    "cluster": r".*(cluster|psu|conglomerado|segmento).*|upm",
}
