# Writes the R files of test_formats.py: Rscript make.R, in this folder. Every table holds the same answers.
codes <- c(1, 2, 3, 1, 9, 2)
meaning <- c(None = 1, `1` = 2, `2-5` = 3, Refused = 9)
plain <- data.frame(a = c("0", "1", "2-5", "0", "refused", "1"), b = c(0, 3, 1, 0, 2, 0))
with_a <- function(a) { plain$a <- a; plain }
tables <- list(
  sjlabelled = with_a(structure(codes, labels = meaning, label = "How many twins?")),
  as_factor = with_a(structure(factor(codes), labels = meaning)),
  haven = with_a(haven::labelled(replace(codes, 5, haven::tagged_na("r")), meaning[1:3])),
  spss = with_a(haven::labelled_spss(codes, meaning[1:3], na_range = c(8, 9))),
  foreign = as.list(with_a(structure(codes, value.labels = rev(meaning)))),
  stata = structure(with_a(codes), val.labels = c("bands", ""), label.table = list(bands = meaning)),
  matrix = as.matrix(plain)
)
tables$sjlabelled$notes <- I(lapply(1:6, seq_len))
tables$sjlabelled$id <- structure(readBin(writeBin(as.vector(rbind(1:6, 2^22L) |> as.integer()), raw(), endian = "little"),
                                          "double", 6, endian = "little"), class = "integer64")
tables$sjlabelled$town <- rep(c("Ñuble", "Maule"), 3) |> iconv("UTF-8", "latin1") |> `Encoding<-`("unknown")
model <- glm(b ~ 1, poisson, plain)$family
others <- list(mean, as.raw(1:3), as.environment("package:stats"))
suppressWarnings(save(tables, model, others, file = "workspace.RData", compress = "xz"))
