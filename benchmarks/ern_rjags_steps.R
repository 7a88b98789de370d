# The steps of examples/ern_rjags_steps.py in R. The data are synthetic.
# Usage: Rscript ern_rjags_steps.R MODELS_FOLDER
suppressMessages(library(rjags))

setwd(commandArgs(TRUE)[1])
table <- read.csv("ern_anxiety_standin.csv")
data <- list(ern = table$ern_mean, anxiety = table$anxiety, n = nrow(table))
inits <- list(beta0 = 0.5, beta1 = -0.5, sigma = 1)

model <- jags.model("ern_model1.bug", data, inits, n.chains = 2, quiet = TRUE)
update(model, 10000, progress.bar = "none")
samples <- coda.samples(model, c("beta0", "beta1", "sigma"), n.iter = 20000, progress.bar = "none")
print(summary(samples))
