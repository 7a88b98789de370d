# Times the jobs of calls.py that rjags, coda or R itself can do, and prints JSON: seconds by the job's title.
# Usage: Rscript calls.R FOLDER   (calls.py writes the folder)
suppressMessages({library(rjags); library(jsonlite)})
setwd(commandArgs(TRUE)[1])

times <- list()
timed <- function(title, job) {
  taken <- c()
  while (length(taken) < 5 && sum(taken) < 0.3) {
    started <- Sys.time()
    eval.parent(substitute(job))
    taken <- c(taken, as.numeric(Sys.time() - started, units = "secs"))
  }
  times[[title]] <<- min(taken)
}
build <- function(file, data) jags.model(file, data, n.chains = 2, n.adapt = 0, quiet = TRUE)
draw <- function(model, names, n) coda.samples(model, names, n, progress.bar = "none")
fixed <- function(model) { adapt(model, 0, end.adaptation = TRUE); model }

data <- fromJSON("logistic.json")
columns <- fromJSON("sizes.json")$wide
timed("Build, written-out statements", build("long.bug", list()))
timed("Build, loops", model <- build("logistic.bug", data))
timed("adapt(20)", adapt(model, 20, progress.bar = "none"))
model <- fixed(model)
timed("update(20)", update(model, 20, progress.bar = "none"))
timed("sample(20), 4 columns", draw(model, "beta", 20))
# state() alone returns the copy that sync() fetched at the end of the last update.
timed("100 calls of state", for (i in 1:100) { model$sync(); model$state() })
wide <- fixed(build("wide.bug", list(N = columns, y = 1)))
timed("sample(20), many columns", draw(wide, "x", 20))
tiny <- fixed(build("wide.bug", list(N = 1, y = 1)))
timed("Many calls of update(1)", for (i in seq_len(columns / 100)) update(tiny, 1, progress.bar = "none"))
timed("Many calls of sample(1)", for (i in seq_len(columns / 100)) draw(tiny, "m", 1))

read_chain <- function(k) read.coda(sprintf("CODAchain%d.txt", k), "CODAindex.txt", quiet = TRUE)
timed("read_coda", draws <- mcmc.list(lapply(1:2, read_chain)))
timed("to_dataframe", as.data.frame(as.matrix(draws)))
timed("coda.summary", summary(draws))
timed("coda.effective_size", effectiveSize(draws))
timed("coda.gelman_diag", gelman.diag(draws))
timed("coda.geweke_diag", geweke.diag(draws))
# Column by column, since autocorr.diag of them all would also compute every cross-correlation.
timed("coda.autocorr_diag", for (k in seq_len(nvar(draws))) autocorr.diag(draws[, k, drop = FALSE]))
timed("coda.hpd_interval", HPDinterval(draws))
timed("Samples.save", saveRDS(draws, "draws.rds", compress = FALSE))
timed("load_samples", readRDS("draws.rds"))

timed("Read an R dump", table <- read.jagsdata("table.R"))
timed("write_dump", dump(names(table), "copy.R", envir = list2env(table)))
timed("Read CSV", read.csv("table.csv"))
timed("Read CSV with labels and gaps", read.csv("mixed.csv"))
timed("Read JSON", fromJSON("table.json"))
timed("Read a WinBUGS list", dget("list.txt"))
timed("Read a WinBUGS table", read.table("rectangular.txt", header = TRUE, comment.char = "E"))
cat("\n", toJSON(times, auto_unbox = TRUE, digits = NA), "\n")
