# Records, in layout.json, the columns and iteration numbers that rjags gives for layout.bug.
# Usage, in this directory: Rscript record_layout.R
suppressMessages({library(rjags); library(jsonlite)})
load.module("dic", quiet = TRUE)

ask <- function(..., burnin = 0, n_iter = 4, thin = 1) {
  list(monitor = I(c(...)), burnin = burnin, n_iter = n_iter, thin = thin)
}
requests <- list(
  ask("b2", "a_b", "b", "aB", "a1", "Z", "a.b", "a", "B"),
  ask("m", "cube", "r", burnin = 7, n_iter = 10, thin = 4),
  ask("one", "oo"),
  ask("one[1]", "oo[1,1]", "b[4:4]"),
  ask("b[2:3]", "b[10]", "b[1]", "b2", n_iter = 9, thin = 3),
  ask("m[1, 2:3]", "cube[1:2,2,1:2]"),
  ask("b[1:2]", "b[2:3]", "b"),
  ask("g", "h", "lower", burnin = 500, n_iter = 5, thin = 5),
  ask("g[1:3]", "lower[1:2,1:3]"),
  ask("y", "e", "deviance", "a")
)

model <- jags.model("layout.bug", list(y = 0.5), n.chains = 2, n.adapt = 1000, quiet = TRUE)
answer <- function(request) {
  if (request$burnin > 0) update(model, request$burnin, progress.bar = "none")
  chain <- coda.samples(model, unclass(request$monitor), request$n_iter, request$thin, progress.bar = "none")[[1]]
  constants <- ifelse(colnames(chain) %in% c("a", "deviance"), NA, chain[1, ])
  found <- list(columns = I(colnames(chain)), constants = I(constants), iterations = I(as.vector(time(chain))))
  toJSON(c(request, found, counter = model$iter()), auto_unbox = TRUE, na = "null")
}
source <- sprintf("JAGS %s through rjags %s", jags.version(), packageVersion("rjags"))
calls <- paste(sapply(requests, answer), collapse = ",\n")
writeLines(sprintf('{"source": "%s", "calls": [\n%s\n]}', source, calls), "layout.json")
