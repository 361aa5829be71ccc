"""The works that a methods paragraph may cite."""

# By the words that cite each.
_REFERENCES = {
    "Baraff, McCormick and Raftery": (
        "Baraff AJ, McCormick TH, Raftery AE (2016). Estimating uncertainty in respondent-driven sampling using a tree "
        "bootstrap method."
    ),
    "Donner and Zou": (
        "Donner A, Zou G (2012). Closed-form confidence intervals for functions of the normal mean and standard "
        "deviation. Statistical Methods in Medical Research 21, 347-359."
    ),
    "Fay and Herriot": (
        "Fay RE, Herriot RA (1979). Estimates of income for small places: an application of James-Stein procedures to "
        "census data. Journal of the American Statistical Association 74, 269-277."
    ),
    "Fay and Feuer": (
        "Fay MP, Feuer EJ (1997). Confidence intervals for directly standardized rates: a method based on the gamma "
        "distribution. Statistics in Medicine 16, 791-801."
    ),
    "Feehan and Salganik": (
        "Feehan DM, Salganik MJ (2016). Generalizing the network scale-up method: a new estimator for the size of "
        "hidden populations. Sociological Methodology 46, 153-186."
    ),
    "Hoffman and Gelman": (
        "Hoffman MD, Gelman A (2014). The No-U-Turn sampler: adaptively setting path lengths in Hamiltonian Monte "
        "Carlo. Journal of Machine Learning Research 15, 1593-1623."
    ),
    "Killworth and others": (
        "Killworth PD, McCarty C, Bernard HR, Shelley GA, Johnsen EC (1998). Estimation of seroprevalence, rape, and "
        "homelessness in the United States using a social network approach. Evaluation Review 22, 289-308."
    ),
    "Laga, Bao and Niu": (
        "Laga I, Bao L, Niu X (2023). A correlated network scale-up model: finding the connection between "
        "subpopulations. Journal of the American Statistical Association."
    ),
    "Maltiel, Raftery": (
        "Maltiel R, Raftery AE, McCormick TH, Baraff AJ (2015). Estimating population size using the network scale up "
        "method. Annals of Applied Statistics 9, 1247-1277."
    ),
    "McCormick, Salganik and Zheng": (
        "McCormick TH, Salganik MJ, Zheng T (2010). How many people do you know? Efficiently estimating personal "
        "network size. Journal of the American Statistical Association 105, 59-70."
    ),
    "Piironen and Vehtari": (
        "Piironen J, Vehtari A (2017). Sparsity information and regularization in the horseshoe and other shrinkage "
        "priors. Electronic Journal of Statistics 11, 5018-5051."
    ),
    "Vehtari and others": (
        "Vehtari A, Gelman A, Simpson D, Carpenter B, Bürkner PC (2021). Rank-normalization, folding, and "
        "localization: an improved R-hat for assessing convergence of MCMC. Bayesian Analysis 16, 667-718."
    ),
    "Yau and Song": "Yau and Song. An overdispersion model with covariates.",
    "Zheng, Salganik and Gelman": (
        "Zheng T, Salganik MJ, Gelman A (2006). How many people do you know in prison? Using overdispersion in count "
        "data to estimate social structure in networks. Journal of the American Statistical Association 101, 409-423."
    ),
}


def references(paragraph: str) -> list[str]:
    return [reference for citation, reference in _REFERENCES.items() if citation in paragraph]
