# The standard errors in tests/analysis/test_design.py: Rscript survey.R DIR/designs.csv
suppressMessages(library(survey))
d <- read.csv(commandArgs(TRUE)[1])
d$degree <- rowSums(d[c("teacher", "nurse", "twin", "police", "widower")]) / 26000
drawn <- c(3, 6, 7, 8)
columns <- function(prefix) d[startsWith(names(d), prefix)]
designs <- suppressWarnings(list(
  simple = svydesign(~1, data = d),
  weights = svydesign(~1, weights = ~weight, data = d),
  strata = svydesign(~1, strata = ~stratum, weights = ~weight, data = d),
  four_clusters = svydesign(~four, data = d),
  clusters_in_strata = svydesign(~psu, strata = ~stratum, weights = ~weight, data = d),
  ids_afresh = svydesign(~afresh, strata = ~stratum, weights = ~weight, nest = TRUE, data = d),
  clusters_across_strata = svydesign(~psu, weights = ~weight, data = d),
  zero_weights = svydesign(~psu, strata = ~stratum, weights = ~some_zero, data = d),
  jackknife_factors = svrepdesign(data = d, repweights = columns("jk_"), weights = ~weight, type = "JK1",
                                  scale = 23 / 24, combined.weights = FALSE),
  stratified_jackknife = svrepdesign(data = d, repweights = columns("jkn_"), weights = ~weight, type = "JKn",
                                     scale = 1, rscales = rep((drawn - 1) / drawn, drawn)),
  fay_with_a_negative = svrepdesign(data = d, repweights = columns("fay_"), weights = ~weight, type = "Fay", rho = 0.3),
  bootstrap_in_thousands = svrepdesign(data = d, repweights = 1000 * columns("boot_"), weights = ~weight,
                                       type = "bootstrap")
))
cat("survey", as.character(packageVersion("survey")), "\n")
for (name in names(designs)) {
  ratio <- svyratio(~hidden, ~degree, designs[[name]])
  cat(sprintf("%s %.4f %.4f %d\n", name, coef(ratio), SE(ratio), degf(designs[[name]])))
}
