"""Generates valid and nearly valid models with data, and runs them: the outcome must be draws or a JagsError."""

import re
import warnings

import numpy as np

from pyjags_lite import JagsError, jags_model

# In a template, a capital stands for an expression of that kind.
TEMPLATES = {
    "R": """R+R | R-R | R*R | (R)/(P) | -(R) | log(P) | logit(U) | sum(V) | mean(V) | inprod(V,V) | ifelse(R>R,R,R)
        | P | U | N | max(V,R) | x[K] | A[K,K] | logdet(M) | interp.lin(R,x,V) | sin(R) | qnorm(U,R,P) | ranked(V,K)
        | pow(R,N) | logdensity.gamma(P,P,P) | logdensity.mnorm(V,V,M) | dround(R,1) | sum(x[1:n]*R)
        | logdensity.cat(K,W)""",
    "P": "exp(R) | P*P | P+P | sqrt(P) | pow(P,R) | 1/(P) | abs(R) | U | sd(V) | prod(W) | w[K] | dpois(N,P)",
    "U": "ilogit(R) | phi(R) | U*U | 1-(U) | icloglog(R) | pgamma(P,P,P) | pbin(N,U,N) | (B)*(U)",
    "N": "N+N | K | B | round(P) | trunc(P) | N*N | length(V) | dinterval(R,V)",
    "B": "step(R) | equals(N,N) | (R < R) | (B&&B) | 1-(B)",
    "K": "1+(B) | g[K] | min(N+1,3) | rank(V,K) | 4-(K)",
    "V": "c(R,R,R) | V+V | (R)*(V) | (M)%*%(V) | sort(V) | rep(R,3) | A[K,] | A[,K] | W | rank(V) | x[g] | x[order(V)]",
    "W": "exp(V) | c(P,P,P) | (W)/sum(W) | c(U,0,U)",
    "M": "inverse(M) | (P)*(M) | M+M | t(M) | mexp(M) | (V)%*%t(V)+A",
}
CONSTANTS = {
    "R": ["0", "-1.5", "x[2]"], "P": ["1", "2.5", "0.1"], "U": ["0.5", "0.2"], "N": ["n", "5"], "B": ["0", "1"],
    "K": ["1", "3"], "V": ["x", "x[]"], "W": ["w", "w[1:3]"], "M": ["A", "A[,]"],
}  # fmt: skip
LAWS = {
    "R": """dnorm(R,P) | dt(R,P,P) | ddexp(R,P) | dlogis(R,P) | dunif(-9,P) | dnormmix(V,W,W) | dpick(U,R,R) | dflat()
        | dsum(R,R) | sum(V) | dround(R,1) | dnt(U,P,P)""",
    "P": "dgamma(P,P) | dexp(P) | dlnorm(R,P) | dweib(P,P) | dpar(P,U) | dchisqr(P) | df(P,P) | dscaled.gamma(P,P)",
    "U": "dbeta(P,P) | dunif(0,1)",
    "N": "dpois(P) | dbin(U,N) | dnegbin(U,P) | dbetabin(P,P,N) | dhyper(N,N,2,P) | dsum(N,N) | dinterval(R,x)",
    "B": "dbern(U) | dinterval(R,R)",
    "K": "dcat(W) | dordered.logit(R,c(0,P)) | dordered.probit(R,x[1:2]) | dmstate(K,P,Q)",
    "V": "dmnorm(V,M) | dmnorm.vcov(V,M) | dmt(V,M,2+P) | dmulti(W,N) | dsample(W,K) | drw1(P,1:3) | dsum(V,V)",
    "W": "ddirch(W)",
    "M": "dwish(M,3+P) | dscaled.wishart(W,1+P)",
}
A = [[2, 0.5, 0], [0.5, 1, 0], [0, 0, 3]]
DATA = {"n": 3, "x": [-1, 0.5, 2], "w": [1, 2, 3], "g": [2, 1, 2], "A": A, "Q": 1 - 3 * np.eye(3)}
OBSERVED = {"R": 0.7, "P": 1.5, "U": 0.3, "N": 2, "B": 1, "K": 2, "V": [1, 0, 1], "W": [0.2, 0.3, 0.5], "M": A}
ODD_VALUES = [0, -1, 0.5, 4, 1e300, 1e-300, np.inf, np.nan]
ODD_TOKENS = ["0", "-1", "0.5", "1e400", "1e9", "x", "A", "n", "i", "v0", "v1[1]", "v2", "1:0", "1:2", "x[2:1]", ""]


def _filled(random, template, known, depth):
    def expression(match):
        kind = match[1]
        if depth and random.random() < 0.4:
            return _filled(random, random.choice(TEMPLATES[kind].split("|")).strip(), known, depth - 1)
        return random.choice(known[kind] if known[kind] and random.random() < 0.8 else CONSTANTS[kind])

    return re.sub(r"\b([RPUNBKVWM])\b", expression, template)


def random_model(random):
    known, lines, data = {kind: [] for kind in LAWS}, [], dict(DATA)
    for number in range(random.randint(2, 6)):
        kind, name, looped = random.choice("RRRPPUNNBKKVVWM"), f"v{number}", random.random() < 0.4
        ranges = ["i"] * looped + ["1:3"] * {"V": 1, "W": 1, "M": 2}.get(kind, 0)
        target = f"{name}[{','.join(ranges)}]" if ranges else name
        usable = {k: [t if looped else t.replace("[i", "[2") for t in found] for k, found in known.items()}
        usable["K"] += ["i"] * looped
        if random.random() < 0.2:
            line = f"{target} <- {_filled(random, random.choice(TEMPLATES[kind].split('|')).strip(), usable, 2)}"
        else:
            line = f"{target} ~ {random.choice(LAWS[kind].split('|')).strip()}"
            line += random.choice(
                [" T(U,)", " T(,N)", " T(R,N)", " C(U,)", " I(,P)"] + [""] * (15 + 99 * (kind in "VWM"))
            )
            line = _filled(random, line, usable, 2)
            if random.random() < 0.15 * number:
                data[name] = np.array([OBSERVED[kind]] * 3 if looped else OBSERVED[kind], float)
                data[name].flat[0] = np.nan if random.random() < 0.2 else data[name].flat[0]
        lines.append(f"for (i in 1:n) {{ {line} }}" if looped else line)
        known[kind].append(target)
    code = "\n".join(lines)
    if random.random() < 0.3:
        token = random.choice(list(re.finditer(r"(?<![\w.])[\w.]+(?![\w.(])", code)))
        code = code[: token.start()] + random.choice(ODD_TOKENS) + code[token.end() :]
    if random.random() < 0.2:
        name = random.choice(sorted(data))
        data[name] = np.array(data[name], float)
        data[name].flat[-1] = random.choice(ODD_VALUES)
    data = {name: value for name, value in data.items() if re.search(rf"\b{name}\b", code)}
    inits = {"v0": random.choice([*ODD_VALUES, [1, 2, 3], A])} if random.random() < 0.1 else None
    return f"model {{\n{code}\n}}", data, inits, random.choice(["auto", "gibbs"])


def outcome(code, data, inits, samplers):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            jags_model(code, data, inits, n_chains=1, n_adapt=50, seed=1, samplers=samplers).sample(n_iter=20)
    except JagsError as error:
        return error
    return "draws"
