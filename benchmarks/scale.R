# What JAGS needs for one model: seconds until ready, seconds a sweep, and peak megabytes beyond the imports.
# Usage: Rscript scale.R FOLDER [MODULE]   (scale.py writes the folder)
suppressMessages({library(rjags); library(jsonlite)})

now <- function() proc.time()[["elapsed"]]
megabytes <- function(field) {
  as.numeric(gsub("\\D", "", grep(field, readLines("/proc/self/status"), value = TRUE))) / 1024
}

setwd(commandArgs(TRUE)[1])
for (module in commandArgs(TRUE)[-1]) load.module(module, quiet = TRUE)
imports <- megabytes("VmRSS")
invisible(jags.model(textConnection("model { x ~ dexp(1); y ~ dnorm(x, 1) }"), list(y = 1), quiet = TRUE))
runtime <- megabytes("VmRSS") - imports
names <- c("N", "J", "X", "group", "y")
data <- sapply(names, function(name) readBin(name, "double", file.size(name) / 8), simplify = FALSE)
data$X <- matrix(data$X, ncol = 4, byrow = TRUE)

started <- now()
model <- jags.model("model.bug", data, n.chains = 1, n.adapt = 0, quiet = TRUE)
ready <- now() - started

sweeps <- ceiling(5e5 / data$N)
started <- now()
update(model, sweeps, progress.bar = "none")
sweep <- (now() - started) / sweeps
cat("\n", toJSON(c(ready, sweep, megabytes("VmHWM") - imports, runtime), digits = NA), "\n")
