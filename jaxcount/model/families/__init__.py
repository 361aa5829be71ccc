"""The families, by the names that configs use."""

from jaxcount.model.families.barrier import Barrier
from jaxcount.model.families.base import Family
from jaxcount.model.families.correlated import Correlated
from jaxcount.model.families.lognormal import Lognormal
from jaxcount.model.families.negative_binomial import NegativeBinomial
from jaxcount.model.families.poisson import ErdosRenyi, Poisson

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (NegativeBinomial(), Poisson(), ErdosRenyi(), Lognormal(), Correlated(), Barrier())
}
